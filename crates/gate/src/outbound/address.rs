//! Which addresses lead somewhere that the public cannot go.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Loopback, private, link-local and other addresses that no wildcard may open.
pub(super) fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(
            address.octets(),
            [0 | 10 | 127 | 224..=255, ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                // Azure's address for talking to the hypervisor.
                | [168, 63, 129, 16]
        ),
        IpAddr::V6(address) => match embedded(address) {
            Some(inner) => is_private(inner.into()),
            // Only 2000::/3 is routed on the internet.
            None => address.segments()[0] >> 13 != 1,
        },
    }
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address stands for.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_private_address_is_private() {
        let private = "0.0.0.0 127.8.0.1 10.1.1.1 172.31.0.1 192.168.0.1 169.254.0.1 100.64.0.1 255.255.255.255 \
            :: ::1 fd00::1 fe80::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::7f00:1 2002:c0a8:1::";
        let public = "203.0.113.1 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::cb00:7101";
        for (addresses, expected) in [(private, true), (public, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_private(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
