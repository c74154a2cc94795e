//! Thousands of connections through one gate, from a user whose soft limit on descriptors is 1024.

use pinfold_testbed::Crowd;

use crate::world;

#[test]
fn five_thousand_connections_carry_data_and_one_past_the_limit_is_told_why() {
    world(|w| {
        let crowd = Crowd::start(w);
        for protocol in ["raw", "http"] {
            let held = crowd.hold(protocol, 5000);
            assert!(held["carried"] == 5000 && held["recovered"] == true, "{held}");
            let refusal = held["refusal"].as_str().unwrap();
            assert!(refusal.contains("5250 connections") && refusal.contains("ulimit"), "{held}");
        }
        w.pinfold(&["audit", "verify"]).ok();
    });
}
