//! AppArmor's restriction of user namespaces, and the profile that lifts it.
//!
//! Only Ubuntu's kernels have the switch that restricts every program. Here a profile without `userns` stands in for it,
//! which a kernel enforces from 6.7 on. The parser is AppArmor 4, and the profiles are really loaded.

use std::process::Command;

use pinfold_testbed::{Output, Run, TOOLS, World, is_guest, kernel_version};

use crate::world;

const RESTRICTED: &str = "abi <abi/4.0>,
profile restricted flags=(attach_disconnected) {
  capability, network, unix, signal, ptrace, mount, umount, pivot_root,
  /{,**} rwlkm,
  /** pix,
}";

fn as_root(script: &str) -> Output {
    Command::new("bash").args(["-ec", script]).run()
}

fn use_apparmor_4(w: &World) {
    let unpacked =
        w.write(w.outside.join("unpacked"), include_str!("../../testbed/guest/unpacked"));
    let parser = format!("{TOOLS}/trixie/usr/sbin/apparmor_parser");
    let wrapper = format!("#!/bin/sh\nexec {} {parser} \"$@\"", unpacked.display());
    let wrapper = w.write(w.outside.join("apparmor_parser"), wrapper);
    as_root(&format!(
        "mount --bind {} /sbin/apparmor_parser
         mount -t tmpfs -o mode=755 none /etc/apparmor.d
         cp -r {TOOLS}/trixie/etc/apparmor.d/{{abi,tunables}} /etc/apparmor.d",
        wrapper.display()
    ))
    .ok();
}

fn restrict_as_ubuntu_does(w: &World) {
    assert!(is_guest(), "run this test with scripts/guest");
    use_apparmor_4(w);
    Command::new("apparmor_parser")
        .args(["--replace", "--skip-cache"])
        .run_with_input(RESTRICTED)
        .ok();
    // A sandbox gets a fresh /proc only while there is one that nothing covers.
    as_root(
        "mount --mkdir -t proc none /run/whole-proc
         mount -t tmpfs -o mode=755 none /proc/sys/kernel
         ln -s /run/whole-proc/sys/kernel/* /proc/sys/kernel
         echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns
         echo 'dev ALL=(root) NOPASSWD: ALL' > /etc/sudoers
         echo 'dev:*:::::::' > /etc/shadow
         echo \"127.0.0.1 $(hostname)\" >> /etc/hosts",
    )
    .ok();
}

fn restricted(w: &World, script: &str) -> Output {
    w.command("aa-exec").args(["--profile", "restricted", "bash", "-c", script]).run()
}

#[test]
#[ignore = "needs scripts/guest"]
fn one_command_lets_each_installed_copy_run() {
    world(|w| {
        restrict_as_ubuntu_does(w);
        // As Cargo installs it, and in a virtual environment that is not active.
        let on_path = "PATH=~/.cargo/bin:$PATH pinfold";
        let off_path = r"~/$'caf\xe9 [é]/bin/pinfold'";
        w.host(&format!(
            "install -D /mnt/bin/pinfold {off_path}
             install -D -t ~/.cargo/bin /mnt/bin/pinfold{{,-tools}}"
        ))
        .ok();
        if kernel_version() >= (6, 7) {
            restricted(w, &format!("{on_path} run true")).exits(125).says("  pinfold doctor --fix");
            restricted(w, &format!("{off_path} run true"))
                .exits(125)
                .says("/bin/pinfold' doctor --fix");
        }

        for copy in [on_path, off_path] {
            restricted(w, &format!("{copy} doctor --fix")).ok().prints("/etc/apparmor.d/pinfold-");
        }
        // Again from the stored files, as at a boot.
        as_root("for how in --remove --add; do apparmor_parser $how --skip-cache /etc/apparmor.d/pinfold-*; done").ok();
        let label = "run cat /proc/self/attr/apparmor/current";
        for copy in [on_path, off_path] {
            restricted(w, &format!("{copy} {label}")).ok().prints("pinfold-");
        }
        restricted(w, &format!("{on_path} mcp serve")).ok();
        restricted(w, &format!("{on_path} run unshare --user true")).exits(1);

        // The longer command adds no second profile for a path, and still serves a copy that has none.
        let by_hand =
            "doctor --apparmor | sudo tee /etc/apparmor.d/pinfold | sudo apparmor_parser -r";
        restricted(w, &format!("{on_path} {by_hand}; {on_path} {label}")).ok().prints("pinfold-");
        w.host("install -D /mnt/bin/pinfold ~/third/pinfold").ok();
        let third = "~/third/pinfold";
        restricted(w, &format!("{third} {by_hand}; {third} doctor --fix; {third} {label}"))
            .ok()
            .prints("pinfold (unconfined)");
    });
}

#[test]
fn the_profile_names_this_binary_and_parses() {
    world(|w| {
        use_apparmor_4(w);
        let profile = w.pinfold(&["doctor", "--apparmor"]).ok();
        let profile = profile.prints("profile pinfold \"/mnt/bin/pinfold\"").prints("userns,");
        let mut parser = w.command("apparmor_parser");
        parser.args(["--skip-kernel-load", "--skip-cache"]).run_with_input(profile.stdout).ok();
    });
}

#[test]
fn the_fix_changes_nothing_where_it_is_not_needed_or_not_allowed() {
    world(|w| {
        as_root("mount -t tmpfs -o mode=755 none /proc/sys/kernel").ok();
        w.pinfold(&["doctor", "--fix"]).ok().prints("nothing to fix");

        as_root("echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns").ok();
        let sudo = w.write(w.outside.join("sudo"), "#!/bin/sh\nexit 1");
        as_root(&format!("mount --bind {} /usr/bin/sudo", sudo.display())).ok();
        w.pinfold(&["doctor", "--fix"])
            .exits(1)
            .says("cannot load the AppArmor profile")
            .says("administrator to run `/mnt/bin/pinfold doctor --fix`");
    });
}
