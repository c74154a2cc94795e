//! Mock hosts on the machine's loopback. `mocks/internet.py` lists their names, ports and paths.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::{Run, World, wait_until};

const NGINX: &str = "203.0.113.20";
const ADDRESSES: [&str; 5] = ["203.0.113.10", NGINX, "10.9.9.9", "2001:db8::10", "2001:db8::11"];
/// `wrong.test` resolves too, but is not among them.
const CERTIFIED: &str = "DNS:ok.test,DNS:*.ok.test,DNS:no.test,DNS:other.test,DNS:six.test,DNS:half.test,\
    DNS:nginx.test,DNS:api.osv.dev,DNS:localhost,IP:127.0.0.1,IP:203.0.113.10,IP:2001:db8::10";
/// The names that `mocks/services.py` answers to.
const SERVICES: [&str; 16] = [
    "api.github.com",
    "github.com",
    "gitlab.com",
    "books.s3.eu-west-1.amazonaws.com",
    "drop.execute-api.eu-west-1.amazonaws.com",
    "drop.s3.eu-west-1.amazonaws.com",
    "dynamodb.eu-west-1.amazonaws.com",
    "ec2.eu-west-1.amazonaws.com",
    "portal.sso.eu-west-1.amazonaws.com",
    "sts.eu-west-1.amazonaws.com",
    "cloudresourcemanager.googleapis.com",
    "iamcredentials.googleapis.com",
    "oauth2.googleapis.com",
    "pubsub.googleapis.com",
    "login.microsoftonline.com",
    "management.azure.com",
];
const NEW_CERTIFICATE: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -config /dev/null";
const AUTHORITY: &str =
    "-addext basicConstraints=critical,CA:true -addext keyUsage=critical,keyCertSign";

pub struct Internet {
    /// It belongs to the world's user, and no run can see it.
    pub directory: PathBuf,
    servers: Vec<Child>,
}

impl Internet {
    /// The hosts' certificate is from an authority that the machine trusts.
    pub fn start(world: &World) -> Self {
        let internet = Self::start_untrusted(world);
        let mut bundle =
            fs::File::options().append(true).open("/etc/ssl/certs/ca-certificates.crt").unwrap();
        bundle.write_all(&fs::read(internet.authority()).unwrap()).unwrap();
        internet
    }

    pub fn start_untrusted(world: &World) -> Self {
        let directory = world.outside.join("internet");
        world.write(directory.join("internet.py"), include_str!("../mocks/internet.py"));
        let certify = format!(
            "{NEW_CERTIFICATE} -subj /CN=Company -keyout authority.key -out authority.pem {AUTHORITY}
             {NEW_CERTIFICATE} -subj /CN=Mock -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
                -addext subjectAltName={CERTIFIED}"
        );
        world.command("bash").args(["-efc", &certify]).current_dir(&directory).run().ok();
        let add = |address: &str| {
            format!(
                "address add {address} dev lo{}\n",
                if address.contains(':') { " nodad" } else { "" }
            )
        };
        Command::new("ip").args(["-batch", "-"]).run_with_input(ADDRESSES.map(add).concat()).ok();

        let mut internet = Self { directory, servers: Vec::new() };
        internet.serve("internet.py");
        internet
    }

    /// Adds the forges and clouds of `mocks/services.py` under their real names, and a cluster on port 6443. The
    /// cluster's certificate and `client.pem` are from `cluster-authority.pem`, which the machine does not trust.
    pub fn services(&mut self, world: &World) {
        world.write(self.directory.join("services.py"), include_str!("../mocks/services.py"));
        let names = SERVICES.map(|name| format!("DNS:{name}")).join(",");
        let certify = format!(
            "new() {{ {NEW_CERTIFICATE} -subj /CN=$2 -keyout $1.key -out $1.pem ${{@:3}}; }}
             by() {{ echo -CA $1.pem -CAkey $1.key; }}
             new services Mock $(by authority) -addext subjectAltName={names}
             new cluster-authority Cluster {AUTHORITY}
             new cluster Mock $(by cluster-authority) -addext subjectAltName=IP:127.0.0.1
             new client certificate-user $(by cluster-authority) -addext extendedKeyUsage=clientAuth"
        );
        world.command("bash").args(["-efc", &certify]).current_dir(&self.directory).run().ok();
        for name in SERVICES {
            world.add_host(name, NGINX);
        }
        self.serve("services.py");
    }

    fn serve(&mut self, script: &str) {
        let mut python = Command::new("python3");
        python.arg(script).current_dir(&self.directory).stdout(Stdio::piped());
        let mut server = python.spawn().unwrap();
        let greeting = BufReader::new(server.stdout.take().unwrap()).lines().next();
        self.servers.push(server);
        assert!(greeting.is_some(), "the mock hosts did not start");
    }

    pub fn authority(&self) -> PathBuf {
        self.directory.join("authority.pem")
    }

    /// Starts nginx with these lines in its `http` block, and waits for `nginx.test` to open `port`.
    pub fn nginx(&mut self, port: u16, http: &str) {
        let name = format!("nginx-{port}");
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path /tmp;"));
        let settings = format!(
            "daemon off; master_process off; pid {name}.pid; events {{ worker_connections 4096; }}
             http {{ access_log off; ssl_certificate server.pem; ssl_certificate_key server.key;
                     ssl_protocols TLSv1.2 TLSv1.3; {} {http} }}",
            temporary.concat()
        );
        fs::write(self.directory.join(&name), settings).unwrap();
        let mut nginx = Command::new("nginx");
        self.servers.push(
            nginx.args(["-e", "stderr", "-c", &name, "-p"]).arg(&self.directory).spawn().unwrap(),
        );
        wait_until("nginx listens", || std::net::TcpStream::connect((NGINX, port)).is_ok());
    }

    /// What has arrived so far of one kind: `lookup`, `request`, `message`, `raw`, `raw-data` or `proxy`.
    pub fn seen(&self, kind: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.directory.join("seen.jsonl")).unwrap();
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|it| it["kind"] == kind)
            .collect()
    }

    /// Each request so far, as `METHOD host/path`.
    pub fn requests(&self) -> Vec<String> {
        let text = |request: &Value, at| {
            request.pointer(at).and_then(Value::as_str).unwrap_or_default().to_owned()
        };
        let line = |it: &Value| {
            format!("{} {}{}", text(it, "/method"), text(it, "/headers/host"), text(it, "/path"))
        };
        self.seen("request").iter().map(line).collect()
    }

    /// The latest request for a path, whatever its query.
    #[track_caller]
    pub fn request(&self, path: &str) -> Value {
        let is_it = |request: &Value| {
            request["path"].as_str().and_then(|it| it.split('?').next()) == Some(path)
        };
        self.seen("request")
            .into_iter()
            .rfind(is_it)
            .unwrap_or_else(|| panic!("no {path} in {:?}", self.requests()))
    }
}

impl Drop for Internet {
    fn drop(&mut self) {
        for server in &mut self.servers {
            let _ = server.kill().and_then(|()| server.wait());
        }
    }
}
