//! Which variables a program inherits.
//!
//! It is a list of what may pass, because the keys of other providers can have any name.

use folkmoot_core::Env;

const NAMES: &str = "\
    HOME USER LOGNAME SHELL TERM LANG LANGUAGE TZ TMPDIR DBUS_SESSION_BUS_ADDRESS DO_NOT_TRACK \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SSL_CERT_FILE NODE_EXTRA_CA_CERTS \
    VIRTUAL_ENV CONDA_PREFIX RUSTUP_TOOLCHAIN GOROOT \
    APPDATA COMSPEC HOMEDRIVE LOCALAPPDATA PATHEXT PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) \
    SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE WINDIR";
const PREFIXES: &[&str] = &["LC_", "XDG_"];
/// Where toolchains and their version managers are.
const SUFFIXES: &[&str] = &["PATH", "_HOME", "_DIR", "_ROOT"];

/// The variables of `env` that describe the system, and those named in `own`.
pub(crate) fn inherited<'a>(
    env: &'a Env,
    own: &'a [&str],
) -> impl Iterator<Item = (&'a str, &'a str)> {
    env.iter().filter(|(name, _)| {
        let name = name.to_ascii_uppercase();
        NAMES.split(' ').chain(own.iter().copied()).any(|listed| listed == name)
            || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
    })
}
