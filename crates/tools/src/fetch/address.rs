//! Which addresses may be connected to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::Host;

/// The blocks of IPv4 that are not reachable from everywhere, each with its prefix length.
const NOT_PUBLIC_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),        // this network
    ([10, 0, 0, 0], 8),       // private
    ([100, 64, 0, 0], 10),    // shared by a carrier
    ([127, 0, 0, 0], 8),      // loopback
    ([168, 63, 129, 16], 32), // Azure's host services
    ([169, 254, 0, 0], 16),   // link-local
    ([172, 16, 0, 0], 12),    // private
    ([192, 0, 0, 0], 24),     // protocol assignments
    ([192, 0, 2, 0], 24),     // documentation
    ([192, 88, 99, 0], 24),   // 6to4 relays
    ([192, 168, 0, 0], 16),   // private
    ([198, 18, 0, 0], 15),    // benchmarks
    ([198, 51, 100, 0], 24),  // documentation
    ([203, 0, 113, 0], 24),   // documentation
    ([224, 0, 0, 0], 3),      // multicast, reserved and broadcast
];

#[derive(Debug, Clone, Default)]
pub(super) struct Rule {
    pub allows_private: bool,
    names: Vec<String>,
    addresses: Vec<IpAddr>,
    malformed: Option<String>,
}

impl Rule {
    pub(super) fn allow(&mut self, text: &str) {
        let text = text.trim();
        match text.parse().map(Host::Ipv6).or_else(|_| Host::parse(text)) {
            Ok(Host::Ipv4(address)) => self.addresses.push(address.into()),
            Ok(Host::Ipv6(address)) => self.addresses.push(address.to_canonical()),
            Ok(Host::Domain(name)) if !name.contains(['*', ',']) => {
                self.names.push(name.trim_end_matches('.').to_owned());
            }
            _ => self.malformed = Some(text.to_owned()),
        }
    }

    pub(super) fn malformed(&self) -> Option<&str> {
        self.malformed.as_deref()
    }

    /// Whether `address` may be connected to, having been found under `name` if there is one.
    pub(super) fn permits(&self, name: Option<&str>, address: IpAddr) -> bool {
        let name = name.map(|name| name.trim_end_matches('.'));
        self.allows_private
            || is_public(address)
            || self.addresses.contains(&address.to_canonical())
            || self.names.iter().any(|allowed| Some(allowed.as_str()) == name)
    }

    /// An address that is written out never reaches the resolver, so it is judged here.
    pub(super) fn permits_literal(&self, host: &Host<&str>) -> bool {
        match *host {
            Host::Domain(_) => true,
            Host::Ipv4(address) => self.permits(None, address.into()),
            Host::Ipv6(address) => self.permits(None, address.into()),
        }
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_in = |&(block, length): &([u8; 4], u32)| {
        (address.to_bits() ^ u32::from_be_bytes(block)).leading_zeros() >= length
    };
    !NOT_PUBLIC_V4.iter().any(is_in)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let inside = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they carry.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(inside(high, low))
        }
        // Protocol assignments such as Teredo, and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use url::Url;

    use super::*;

    fn permits(rule: &Rule, host: &str) -> bool {
        rule.permits_literal(&Url::parse(&format!("http://{host}/")).unwrap().host().unwrap())
    }

    #[test]
    fn what_is_not_public_is_refused_in_every_spelling() {
        let hosts = "0.0.0.0 0 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 169.254.1.1 \
            172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.168.1.1 198.19.255.255 224.0.0.1 \
            240.0.0.1 255.255.255.255 127.1 2130706433 0x7f000001 0177.0.0.1 127.0.0.1. \
            %31%32%37.0.0.1 １２７。０。０。１ example.com@127.0.0.1 [::] [::1] [::127.0.0.1] \
            [::ffff:127.0.0.1] [::ffff:a00:1] [::ffff:0:a00:1] [64:ff9b::10.0.0.1] [64:ff9b:1::1] \
            [2002:7f00:1::] [2001::1] [2001:db8::1] [3fff::1] [fc00::1] [fd00::1] [fe80::1] \
            [fec0::1] [ff02::1]";
        for host in hosts.split_whitespace() {
            assert!(!permits(&Rule::default(), host), "{host}");
            assert!(permits(&Rule { allows_private: true, ..Rule::default() }, host), "{host}");
        }
    }

    #[test]
    fn the_neighbours_of_private_blocks_are_public() {
        let hosts = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
            198.20.0.0 223.255.255.255 [::ffff:11.0.0.0] [64:ff9b::11.0.0.0] [2001:200::1] \
            [2600::1]";
        for host in hosts.split_whitespace() {
            assert!(permits(&Rule::default(), host), "{host}");
        }
    }

    #[test]
    fn an_allowed_host_opens_nothing_else() {
        let mut rule = Rule::default();
        for host in ["10.0.0.7", " Wiki.Internal. ", "fd00::1", "[fd00::2]"] {
            rule.allow(host);
        }
        assert_eq!(rule.malformed(), None);
        for host in ["10.0.0.7", "[::ffff:10.0.0.7]", "[fd00::1]", "[fd00::2]"] {
            assert!(permits(&rule, host), "{host}");
        }
        let other = "10.0.0.8".parse().unwrap();
        assert!(rule.permits(Some("wiki.internal."), other));
        for name in [None, Some("a.wiki.internal"), Some("wiki.internal.example")] {
            assert!(!rule.permits(name, other), "{name:?}");
        }
    }
}
