//! The catalogue as a whole, and the client with no daemon.

use std::collections::BTreeSet;

use crate::world;

#[test]
fn every_action_is_tried_or_marked_untested() {
    world(|w| {
        let all = w.pinfold(&["admin", "list", "--json"]).ok().json_lines();
        let tested =
            all.iter().filter(|it| it["tested"] == true).map(|it| it["action"].as_str().unwrap());
        let tried: BTreeSet<_> = super::actions::tried().chain(["undo"]).collect();
        assert_eq!(tested.collect::<BTreeSet<_>>(), tried);
        assert!(tried.len() >= 100);
    });
}

#[test]
fn the_reference_page_is_current() {
    world(|w| {
        let generated = w.pinfold(&["admin", "list", "--markdown"]).ok().stdout;
        let stored = include_str!("../../../docs/admin-actions.md");
        super::assert_same(
            stored,
            &generated,
            "run `pinfold admin list --markdown >docs/admin-actions.md`",
        );
    });
}

#[test]
fn mistakes_and_a_missing_daemon_are_explained() {
    world(|w| {
        w.pinfold(&["admin", "run", "shell.run", "id"]).exits(2).says("unknown action `shell.run`");
        w.pinfold(&["admin", "run", "service.restrat", "a"])
            .exits(2)
            .says("did you mean `service.restart`");
        w.pinfold(&["admin", "run", "service.stop", "a; id"]).exits(2).says("will not do for unit");
        w.pinfold(&["admin", "run", "disk.usage"]).exits(1).says("pinfold-admind)\" install");
        w.inside(&[], "pinfold admin run disk.usage").exits(1).says("is not running");
        w.pinfold(&["admin", "list", "vacuum"]).ok().prints("[keep_mb=N]").lacks("service");
    });
}
