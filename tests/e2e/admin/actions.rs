//! Every action, run for real: its effect is checked, and so is the state that its undoing leaves.

use super::{Server, assert_same};
use Case::{Final, Given, Kept, Read, State, Undone};

/// A condition is a shell command that must fail before the change and succeed after it.
pub enum Case {
    /// A root script that sets the scene.
    Given(&'static str),
    /// From here on, what this script prints must be the same after an undo, as must all of /etc.
    State(&'static str),
    /// A read, and something that it prints.
    Read(&'static str, &'static str),
    /// A change and its condition. It is then undone.
    Undone(&'static str, &'static str),
    /// The same, and then made again for the cases that follow.
    Kept(&'static str, &'static str),
    /// A change that has no way back.
    Final(&'static str, &'static str),
}

pub fn tried() -> impl Iterator<Item = &'static str> {
    [UNITS_AND_LOGS, PACKAGES_AND_SYSTEM, ACCOUNTS, NETWORK].into_iter().flatten().filter_map(
        |case| match case {
            Read(action, _) | Undone(action, _) | Kept(action, _) | Final(action, _) => {
                action.split(' ').next()
            }
            Given(_) | State(_) => None,
        },
    )
}

#[track_caller]
fn make(server: &Server, action: &str) -> serde_json::Value {
    let mut report = server.change(action);
    if report["status"] == "unconfirmed" {
        let id = report["id"].as_str().unwrap().to_owned();
        server.admin("ada", &format!("confirm {id}")).ok();
        report = server.admin("ada", &format!("show --json {id}")).json_lines().remove(0);
    }
    assert_eq!(report["status"], "succeeded", "{action}: {report}");
    report
}

fn try_all(cases: &[Case]) {
    let server = Server::boot();
    let mut state = "";
    for case in cases {
        let snapshot = || server.settings() + &server.sh(state).ok().stdout;
        match *case {
            Given(script) => drop(server.sh(script).ok()),
            State(script) => state = script,
            Read(action, text) => {
                drop(server.admin("olga", &format!("run {action}")).ok().prints(text))
            }
            Undone(action, condition) | Kept(action, condition) | Final(action, condition) => {
                assert!(!server.holds(condition), "before {action}, already: {condition}");
                let before = (!matches!(case, Final(..))).then(snapshot);
                let report = make(&server, action);
                pinfold_testbed::wait_until(
                    &format!("{action} makes this hold: {condition}"),
                    || server.holds(condition),
                );
                assert_eq!(report["can_undo"], before.is_some(), "{action}");
                if let Some(before) = before {
                    make(&server, &format!("undo {}", report["id"].as_str().unwrap()));
                    assert!(!server.holds(condition), "after undoing {action}, still: {condition}");
                    assert_same(
                        &before,
                        &snapshot(),
                        &format!("undoing {action} left a difference"),
                    );
                }
                if matches!(case, Kept(..)) {
                    make(&server, action);
                }
            }
        }
    }
}

#[test]
fn units_and_logs() {
    try_all(UNITS_AND_LOGS);
}

#[test]
fn packages_and_the_system() {
    try_all(PACKAGES_AND_SYSTEM);
}

#[test]
fn accounts_ssh_and_sudo() {
    try_all(ACCOUNTS);
}

#[test]
fn the_firewall_and_the_network() {
    try_all(NETWORK);
}

#[rustfmt::skip]
const UNITS_AND_LOGS: &[Case] = &[
    State("systemctl show demo pinfold-job-tick.timer -p LoadState,ActiveState,UnitFileState,TasksMax,MemoryMax"),
    Kept("service.start demo", "systemctl is-active demo"),
    Read("service.list", "demo.service"),
    Read("service.status demo", "SubState=running"),
    Read("service.definition demo", "ExecStart=sleep infinity"),
    Read("service.dependencies demo", "sysinit.target"),
    Given("journalctl --sync; systemctl show demo -p MainPID >/run/first-pid"),
    Read("service.logs demo", "demo says hello"),
    Final("service.reload demo", "test -e /run/demo-reloaded"),
    Final("service.restart demo", "! systemctl show demo -p MainPID | cmp -s - /run/first-pid"),
    Given("printf '[Unit]\nRequires=demo.service\n[Service]\nExecStart=sleep infinity' >/run/systemd/system/leaning.service; systemctl start leaning"),
    Undone("service.stop demo", "! systemctl is-active demo leaning"),
    Given("systemctl is-active leaning"),
    Kept("service.enable demo", "test -L /etc/systemd/system/multi-user.target.wants/demo.service"),
    Undone("service.disable demo", "! systemctl is-enabled demo"),
    Kept("service.limits.set demo memory_mb=64 tasks=7", "systemctl show demo -p MemoryMax | grep 67108864"),
    Read("service.limits demo", "TasksMax=7"),
    Undone("service.limits.reset demo", "systemctl show demo -p MemoryMax | grep infinity"),
    Kept("service.mask slow", "systemctl is-enabled slow | grep masked"),
    Undone("service.unmask slow", "systemctl is-enabled slow | grep disabled"),
    Given("! systemctl start broken; sed -i '1i [Unit]\\nDescription=renamed' /usr/lib/systemd/system/demo.service"),
    Read("service.failed", "broken.service"),
    Final("service.reset-failed broken", "! systemctl is-failed broken"),
    Final("service.rescan", "systemctl show demo -p Description | grep renamed"),

    Kept("timer.create tick '*:*:*' dave '/usr/bin/touch /tmp/tick'",
        "systemctl is-active pinfold-job-tick.timer && systemctl start pinfold-job-tick && test $(stat -c %U /tmp/tick) = dave"),
    Read("timer.list", "pinfold-job-tick.timer"),
    Undone("timer.remove tick", "! systemctl list-timers --all | grep pinfold-job-tick"),

    Given("logger -p user.err grave news; logger -p user.info small talk; journalctl --sync"),
    Read("journal.read priority=err since=today", "grave news"),
    Read("journal.usage", "take up"),
    Read("journal.boots", "BOOT ID"),
    Final("journal.rotate", "ls /var/log/journal/*/ | grep @"),
    Final("journal.vacuum keep_mb=1", "! ls /var/log/journal/*/ | grep @"),
    Undone("journal.limit 48", "journalctl -u systemd-journald | grep 'System Journal' | tail -1 | grep 'max 48.0M'"),

    Given("mkdir /var/log/app; echo entry >/var/log/app/a.log"),
    Kept("logrotate.set app '/var/log/app/*.log' keep=2", "logrotate --debug /etc/logrotate.conf 2>&1 | grep 'app/.*(2 rotations)'"),
    Read("logrotate.status", "considering log /var/log/app/a.log"),
    Final("logrotate.run app", "zcat /var/log/app/a.log.1.gz | grep entry"),
    Undone("logrotate.remove app", "! logrotate --debug /etc/logrotate.conf 2>&1 | grep /var/log/app"),
    Given(r#"systemd-run --unit=collector -p Type=notify python3 -c 'import os, socket
s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("127.0.0.1", 5514))
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
while True: open("/run/collected", "ab", 0).write(s.recv(9000))'"#),
    Kept("syslog.forward 127.0.0.1 5514 udp", "w=$(date +%N); logger $w; for _ in {1..10}; do sleep 0.05; grep $w /run/collected && exit; done; false"),
    Undone("syslog.stop-forwarding", "! grep -r omfwd /etc/rsyslog.d && systemctl is-active rsyslog"),
];

#[rustfmt::skip]
const PACKAGES_AND_SYSTEM: &[Case] = &[
    State("dpkg-query -W -f '${Package} ${Version} ${Status}\\n'; apt-mark showauto"),
    Final("package.refresh", "apt-cache show shears"),
    Read("package.search 'pinfold fixture'", "shears"),
    Read("package.show flock", "Depends: wool"),
    Read("package.versions shears", "Candidate: 2.0"),
    Kept("package.install flock", "test -e /usr/share/flock -a -e /usr/share/wool"),
    Read("package.list", "ii  flock"),
    Read("package.files flock", "/usr/share/flock"),
    Read("package.owner /usr/share/wool", "wool:"),
    Read("package.history", "Install: "),
    Undone("package.remove wool", "! test -e /usr/share/flock"),
    Final("package.purge flock", "! test -e /etc/flock.conf"),
    Undone("package.autoremove", "! test -e /usr/share/wool"),
    Given("apt-get install -y shears=1.0"),
    Read("package.upgradable", "upgradable from: 1.0"),
    Undone("package.upgrade", "grep 2.0 /usr/share/shears"),
    Undone("package.upgrade shears", "grep 2.0 /usr/share/shears"),
    Kept("package.pin shears '1.*'", "apt-cache policy shears | grep 'Candidate: 1.0'"),
    Read("package.pins", "shears -> 1.0"),
    Undone("package.unpin shears", "apt-cache policy shears | grep 'Candidate: 2.0'"),
    Kept("package.hold shears", "dpkg --status shears | grep 'Status: hold'"),
    Read("package.holds", "shears"),
    Undone("package.unhold shears", "dpkg --status shears | grep 'Status: install'"),
    Given("cp /srv/repository/wool_1.0.deb /var/cache/apt/archives; dpkg --unpack /srv/repository/flock_1.0.deb"),
    Final("package.clean", "! ls /var/cache/apt/archives/*.deb"),
    Final("package.repair", "dpkg --status flock | grep 'ok installed'"),
    Undone("package.unattended no", "apt-config dump APT::Periodic::Unattended-Upgrade | grep '\"0\"'"),

    State("findmnt --list --output TARGET,FSTYPE,OPTIONS | sort; ls /mnt"),
    Kept("mount.add /mnt/deep/scratch tmpfs tmpfs size_mb=8", "findmnt /mnt/deep/scratch | grep 'nosuid,nodev.*size=8192k'"),
    Read("mount.list", "/mnt/deep/scratch"),
    Read("disk.usage", "8.0M"),
    Read("disk.inodes", "/mnt/deep/scratch"),
    Read("disk.largest /usr over_mb=5", "/usr/lib"),
    Read("disk.devices", "FSTYPE"),
    Read("swap.list", "Filename"),
    Undone("mount.remove /mnt/deep/scratch", "! findmnt /mnt/deep/scratch && ! grep scratch /etc/fstab"),
    Given("mkdir -p /run/tmpfiles.d; echo 'd /srv/old - - - m:1d' >/run/tmpfiles.d/old.conf
        mkdir /srv/old; touch -d '3 days ago' /srv/old/stale; touch /srv/old/fresh"),
    Final("disk.clean-temporary", "test ! -e /srv/old/stale -a -e /srv/old/fresh"),

    State("hostname; date +%Z; locale -a"),
    Given("hostnamectl set-hostname disposable; printf '127.0.0.1\tlocalhost\n127.0.1.1\tdisposable\n' >/etc/hosts; timedatectl set-timezone Europe/Rome"),
    Read("system.info", "Debian GNU/Linux 12"),
    Read("system.memory", "Mem:"),
    Read("system.uptime", "load average"),
    Read("time.show", "Europe/Rome"),
    Undone("hostname.set Pasture", "test $(hostname) = pasture && getent hosts pasture"),
    Undone("timezone.set Asia/Tokyo", "date +%Z | grep JST"),
    Kept("locale.generate en_IE", "locale -a | grep en_IE"),
    Read("locale.list", "en_IE"),
    Undone("locale.set en_IE", "su - dave -c 'echo $LANG' | grep en_IE"),

    Given("systemd-run --unit=idler --uid=dave sleep 98765"),
    Read("process.list", "sleep 98765"),
    Read("process.show 1", "init.scope"),
    Final("process.signal $(systemctl show idler -P MainPID)", "! systemctl is-active idler"),

    Given("touch /run/reboot-required"),
    Read("reboot.needed", "A reboot is needed. None is scheduled."),
    Kept("reboot.schedule 600", "shutdown --show 2>&1 | grep 'Reboot scheduled'"),
    Final("reboot.cancel", "! shutdown --show"),
];

#[rustfmt::skip]
const ACCOUNTS: &[Case] = &[
    State("find /home -printf '%p %m %U\\n' | sort"),
    Kept("user.create pat", "su - pat -c 'test -O .profile'"),
    Read("user.list", "pat:x:"),
    Undone("user.shell pat /bin/sh", "getent passwd pat | grep :/bin/sh"),
    Kept("user.aging.set pat max_days=90 warn_days=14", "grep '^pat:.*:90:14:' /etc/shadow"),
    Read("user.aging pat", ": 90"),
    Kept("group.create shepherds", "getent group shepherds"),
    Kept("group.add-member shepherds pat", "id pat | grep shepherds"),
    Read("group.list", "shepherds:x:"),
    Read("user.show pat", "(shepherds)"),
    Read("user.sessions", "No sessions"),
    Undone("group.remove-member shepherds pat", "! id pat | grep shepherds"),
    Undone("group.delete shepherds", "! getent group shepherds"),
    Given("groupdel shepherds; usermod -aG users -c 'Pat Smith' pat; echo 'pat:a long phrase' | chpasswd -c SHA512"),
    Undone("user.delete pat", "! id pat && test -d /home/pat"),
    Undone("password.rules 20", "printf 'a long phrase\nTr4ck-mule!x\n' | su pat -c passwd 2>&1 | grep 'shorter than 20'"),

    Given("mkdir /run/keys; ssh-keygen -q -t ed25519 -N '' -C pat@laptop -f /run/keys/pat
        ssh-keyscan -t ed25519 127.0.0.1 >/run/keys/hosts
        echo 'exec ssh -F none -o BatchMode=yes -o UserKnownHostsFile=/run/keys/hosts -o HostKeyAlias=127.0.0.1 -i /run/keys/pat \"$@\" pat@127.0.0.1 true' >/run/login"),
    Kept("ssh.key.add pat \"$(cat /run/keys/pat.pub)\"", "sh /run/login"),
    Read("ssh.key.list pat", "pat@laptop (ED25519)"),
    Read("ssh.key.list dave", ""),
    Undone("ssh.key.remove pat $(ssh-keygen -lf /run/keys/pat.pub | cut -d' ' -f2)", "! sh /run/login"),
    Kept("user.lock pat", "! sh /run/login && passwd --status pat | grep ' L '"),
    Kept("user.unlock pat", "sh /run/login && passwd --status pat | grep ' P '"),
    Kept("sshd.set port 2222", "sshd -T | grep -x 'port 2222' && sh /run/login -p 2222"),
    Read("sshd.options", "port 2222"),
    Undone("sshd.unset Port", "sshd -T | grep -x 'port 22' && sh /run/login"),

    Kept("sudo.grant whoami pat /usr/bin/id password=no", "su pat -c 'sudo -n /usr/bin/id | grep uid=0 && ! sudo -n /usr/bin/id -u'"),
    Read("sudo.list pat", "NOPASSWD: /usr/bin/id"),
    Undone("sudo.revoke whoami", "! su pat -c 'sudo -n /usr/bin/id'"),
];

/// `reach PORT` connects from a neighbour at 192.0.2.2.
pub const NEIGHBOUR: &str = "
    systemd-run --unit=neighbour unshare --net sleep infinity
    pid=$(systemctl show neighbour -P MainPID)
    until test $(readlink /proc/$pid/ns/net) != $(readlink /proc/self/ns/net); do sleep 0.02; done
    ip link add eth0 type veth peer name eth1 netns $pid
    ip link set eth0 addrgenmode none
    ip address add 192.0.2.1/24 dev eth0
    ip link set eth0 up
    nsenter -n -t $pid sh -c 'ip address add 192.0.2.2/24 dev eth1; ip link set eth1 up'
    install /dev/stdin /usr/local/bin/reach <<<\"exec nsenter -n -t $pid timeout 1 bash -c 'echo >/dev/tcp/192.0.2.1/\\$0' \\$1\"
    until reach 22; do sleep 0.05; done";

#[rustfmt::skip]
const NETWORK: &[Case] = &[
    Given(NEIGHBOUR),
    State("ip -brief address; ip route; cat /sys/class/net/eth0/mtu; resolvectl dns; sysctl net.ipv4.ip_local_port_range"),
    Read("network.interfaces", "eth0"),
    Read("network.addresses", "192.0.2.1/24"),
    Read("network.ports", "sshd"),
    Kept("network.address.add eth0 198.51.100.1/24", "ip route get 198.51.100.9 | grep 'src 198.51.100.1'"),
    Kept("network.route.add 203.0.113.0/24 eth0 via=198.51.100.9", "ip route get 203.0.113.5 | grep 'via 198.51.100.9'"),
    Read("network.routes", "203.0.113.0/24 via"),
    Undone("network.route.remove 203.0.113.0/24 eth0", "! ip route get 203.0.113.5"),
    Undone("network.address.remove eth0 198.51.100.1/24", "! ip address | grep 198.51.100.1"),
    Undone("network.mtu eth0 1400", "grep 1400 /sys/class/net/eth0/mtu"),
    Undone("network.down eth0", "! ip link show eth0 | grep ,UP"),
    Given("ip link add spare type veth"),
    Undone("network.up spare", "ip link show spare | grep ,UP"),
    Kept("sysctl.set net.ipv4.ip_local_port_range '20000 50000'", "grep -P '20000\\t50000' /proc/sys/net/ipv4/ip_local_port_range"),
    Read("sysctl.get net.ipv4.ip_local_port_range", "20000"),
    Undone("sysctl.unset net.ipv4.ip_local_port_range", "! grep -r 20000 /etc/sysctl.d"),

    Kept("dns.host.set db.example.com 192.0.2.7", "getent -s files hosts db.example.com | grep 192.0.2.7"),
    Read("dns.hosts", "db.example.com"),
    Undone("dns.host.remove db.example.com", "! getent -s files hosts db.example.com"),
    Undone("dns.servers 192.0.2.53,192.0.2.54", "resolvectl dns | grep 'Global: 192.0.2.53 192.0.2.54'"),
    Kept("dns.interface eth0 192.0.2.55", "resolvectl dns eth0 | grep 192.0.2.55"),
    Read("dns.status", "192.0.2.55"),
    Final("dns.flush", "journalctl -u systemd-resolved | grep 'Flushed all caches'"),

    Given("printf '[DEFAULT]\nbanaction = iptables-multiport\n[sshd]\nlogpath = /var/log/auth.log\nbackend = polling' >/etc/fail2ban/jail.local
        touch /var/log/auth.log; systemctl start fail2ban; until fail2ban-client status sshd; do sleep 0.1; done"),
    Kept("fail2ban.ban sshd 192.0.2.2", "fail2ban-client status sshd | grep 192.0.2.2 && ! reach 22"),
    Read("fail2ban.status sshd", "192.0.2.2"),
    Kept("fail2ban.unban sshd 192.0.2.2", "! fail2ban-client status sshd | grep 192.0.2.2 && reach 22"),
    Undone("fail2ban.jail sshd tries=2", "fail2ban-client get sshd maxretry | grep -x 2"),
    Given("systemctl stop fail2ban; ufw default deny; ufw --force enable; ufw disable"),

    State("iptables -S | grep -e ^-P -e ufw-user-input' ' | grep -v -e '^-N'"),
    Kept("firewall.enable", "! reach 22"),
    Read("firewall.status", "Status: active"),
    Undone("firewall.disable", "reach 22"),
    Undone("firewall.default allow", "reach 22"),
    Undone("firewall.limit 22", "iptables -S ufw-user-input | grep 'dport 22.*hitcount 6'"),
    Kept("firewall.allow 22", "reach 22"),
    Read("firewall.rules", "ufw allow 22/tcp"),
    Undone("firewall.deny 22 from=192.0.2.2", "! reach 22"),
    Undone("firewall.delete allow 22", "! reach 22"),
];
