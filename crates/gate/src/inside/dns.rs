//! The DNS stub. It gives each name an address of its own and looks nothing up, so no question leaves the machine.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use pinfold_policy::Host;

const MAX_NAMES: usize = 32_768;
/// Programs that guard against private addresses refuse every reserved range, so these must look public. 28.0.0.0/8
/// belongs to the US Department of Defense and has no public hosts. No packet for it leaves the run.
const FIRST_ADDRESS: u32 = Ipv4Addr::new(28, 18, 0, 1).to_bits();
const HEADER: usize = 12;
const TYPE_A_CLASS_IN: [u8; 4] = [0, 1, 0, 1];
const TIME_TO_LIVE: u32 = 3600;

const NO_ERROR: u8 = 0;
const SERVER_FAILURE: u8 = 2;
const NO_SUCH_NAME: u8 = 3;

#[derive(Default)]
pub(super) struct Names {
    hosts: Vec<Host>,
    addresses: HashMap<Host, Ipv4Addr>,
}

impl Names {
    /// The host that a client means by an address.
    pub(super) fn host_at(&self, address: IpAddr) -> Host {
        let index = match address {
            IpAddr::V4(address) => address.to_bits().checked_sub(FIRST_ADDRESS),
            IpAddr::V6(_) => None,
        };
        let host = index
            .and_then(|index| self.hosts.get(index as usize))
            .cloned()
            .unwrap_or_else(|| address.into());
        if host.is_localhost() { Host::localhost() } else { host }
    }

    fn address_of(&mut self, host: Host) -> Option<Ipv4Addr> {
        if host.is_localhost() || host.as_str().ends_with(".localhost") {
            return Some(Ipv4Addr::LOCALHOST);
        }
        if let Some(&address) = self.addresses.get(&host) {
            return Some(address);
        }
        (self.hosts.len() < MAX_NAMES).then(|| {
            let address = Ipv4Addr::from_bits(FIRST_ADDRESS + self.hosts.len() as u32);
            self.hosts.push(host.clone());
            self.addresses.insert(host, address);
            address
        })
    }

    /// The answer to a query with one question. Anything else gets none.
    pub(super) fn answer(&mut self, query: &[u8]) -> Option<Vec<u8>> {
        let (header, mut rest) = query.split_first_chunk::<HEADER>()?;
        if header[2] & 0xf8 != 0 || header[4..6] != [0, 1] {
            return None;
        }
        let mut labels = Vec::new();
        while let length @ 1.. = *rest.split_off_first()? {
            labels.push(rest.split_off(..usize::from(length))?);
        }
        let wants_address = rest.split_off(..4)? == TYPE_A_CLASS_IN;
        let question = query.get(HEADER..query.len() - rest.len())?;

        let name = String::from_utf8(labels.join(&b'.'))
            .ok()
            .filter(|name| name.split('.').count() == labels.len());
        let host = name.and_then(|name| name.parse::<Host>().ok()).filter(|host| {
            ![".in-addr.arpa", ".ip6.arpa"].iter().any(|it| host.as_str().ends_with(it))
        });
        let (code, address) = match host {
            None => (NO_SUCH_NAME, None),
            Some(_) if !wants_address => (NO_ERROR, None),
            Some(host) => self
                .address_of(host)
                .map_or((SERVER_FAILURE, None), |address| (NO_ERROR, Some(address))),
        };

        let flags = [0x84 | header[2] & 1, 0x80 | code];
        let mut answer =
            [&header[..2], &flags, &[0, 1, 0, address.is_some().into(), 0, 0, 0, 0], question]
                .concat();
        if let Some(address) = address {
            let same_name = [0xc0, HEADER as u8];
            answer.extend(
                [
                    &same_name[..],
                    &TYPE_A_CLASS_IN,
                    &TIME_TO_LIVE.to_be_bytes(),
                    &[0, 4],
                    &address.octets(),
                ]
                .concat(),
            );
        }
        Some(answer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const QUERY: [u8; HEADER] = [7, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];

    fn ask(names: &mut Names, labels: &[&str]) -> Result<IpAddr, u8> {
        let name =
            labels.iter().flat_map(|label| [&[label.len() as u8], label.as_bytes()].concat());
        let query: Vec<u8> =
            QUERY.into_iter().chain(name).chain([0]).chain(TYPE_A_CLASS_IN).collect();
        let answer = names.answer(&query).unwrap();
        if answer[7] == 1 {
            Ok((*answer.last_chunk::<4>().unwrap()).into())
        } else {
            Err(answer[3] & 15)
        }
    }

    #[test]
    fn each_name_keeps_an_address_of_its_own() {
        let mut names = Names::default();
        let first = ask(&mut names, &["ok", "test"]).unwrap();
        assert_ne!(ask(&mut names, &["no", "test"]), Ok(first));
        assert_eq!(ask(&mut names, &["OK", "Test"]), Ok(first));
        assert_eq!(names.host_at(first).as_str(), "ok.test");
        assert_eq!(names.host_at([203, 0, 113, 1].into()).as_str(), "203.0.113.1");
    }

    #[test]
    fn names_that_could_be_read_two_ways_do_not_exist() {
        for label in ["ok\0no", "ok\r", "ok%2eno", "ok.no", "ok no"] {
            assert_eq!(
                ask(&mut Names::default(), &[label, "test"]),
                Err(NO_SUCH_NAME),
                "{label:?}"
            );
        }
        assert_eq!(ask(&mut Names::default(), &["0x7f", "1"]), Err(NO_SUCH_NAME));
    }

    #[test]
    fn the_table_is_bounded_and_keeps_what_it_has() {
        let mut names = Names::default();
        assert!((0..MAX_NAMES).all(|index| ask(&mut names, &[&format!("n{index}")]).is_ok()));
        assert_eq!(ask(&mut names, &["more"]), Err(SERVER_FAILURE));
        assert!(ask(&mut names, &["n0"]).is_ok());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_answer_is_never_much_longer_than_its_query(rest in prop::collection::vec(0..5u8, 0..40)) {
            let query = [&QUERY[..], &rest].concat();
            prop_assert!(Names::default().answer(&query).is_none_or(|answer| answer.len() <= query.len() + 16));
        }
    }
}
