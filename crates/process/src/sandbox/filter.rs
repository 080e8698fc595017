//! The system calls that would get around the namespaces.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// On x86-64 each call has a second number, with this bit set.
const X32: i64 = 0x4000_0000;
/// The one call here whose second number is not its first with that bit.
const X32_IOCTL: i64 = 514;
const SOCKET_TYPE_MASK: u64 = 0xf;

/// The filter, as bubblewrap reads it.
pub(super) fn compiled(has_network: bool) -> Result<Vec<u8>, BackendError> {
    let rule = |argument, test, value: u64| {
        SeccompRule::new(vec![SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            test,
            value,
        )?])
    };
    let equal = |argument, value: u32| rule(argument, SeccompCmpOp::Eq, value.into());
    // These two type into the terminal, whose shell would run what was typed.
    let typing = vec![equal(1, libc::TIOCSTI as u32)?, equal(1, libc::TIOCLINUX as u32)?];
    let mut denied: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::from([
        (libc::SYS_ioctl, typing.clone()),
        // It makes sockets unseen by this filter.
        (libc::SYS_io_uring_setup, Vec::new()),
        // The user's keyring is in no namespace.
        (libc::SYS_keyctl, Vec::new()),
        (libc::SYS_add_key, Vec::new()),
        (libc::SYS_request_key, Vec::new()),
    ]);
    if !has_network {
        // A socket in a folder can be connected to though the folder is read only.
        let local = vec![equal(0, libc::AF_UNIX as u32)?, equal(0, libc::AF_VSOCK as u32)?];
        denied.insert(libc::SYS_socket, local);
        let of_type = |kind: i32| rule(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE_MASK), kind as u64);
        denied.insert(
            libc::SYS_socketpair,
            vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?],
        );
    }
    if cfg!(target_arch = "x86_64") {
        let second: Vec<_> =
            denied.iter().map(|(call, rules)| (call | X32, rules.clone())).collect();
        denied.extend(second.into_iter().chain([(X32_IOCTL | X32, typing)]));
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(
        denied,
        SeccompAction::Allow,
        refuse,
        std::env::consts::ARCH.try_into()?,
    )?;
    let instructions = BpfProgram::try_from(filter)?.into_iter();
    Ok(instructions
        .flat_map(|it| [&it.code.to_ne_bytes()[..], &[it.jt, it.jf], &it.k.to_ne_bytes()].concat())
        .collect())
}
