//! TLS between a hub and PostgreSQL, with the settings that hosted databases give.

use pinfold_testbed::hub::{Hub, Machine, Postgres};
use pinfold_testbed::{Output, World};

use super::network;
use crate::world;

/// Its certificate is for 127.0.0.1, and from the authority in ca.pem.
fn postgres_with_tls(world: &World) -> Postgres<'_> {
    network(world);
    let postgres = Postgres::start(world);
    for setting in
        ["ssl = on", "ssl_cert_file = '../../server.pem'", "ssl_key_file = '../../server.key'"]
    {
        postgres.query(&format!("ALTER SYSTEM SET {setting}"));
    }
    postgres.crash();
    postgres
}

fn url(world: &World, host: &str, settings: &str) -> String {
    let authority = world.outside.join("ca.pem");
    format!("{}?{settings}", Postgres::URL.replace("127.0.0.1", host))
        .replace("CA", &authority.to_string_lossy())
}

/// Opens the database, and fails with "is empty" if that works.
fn open(world: &World, url: &str) -> Output {
    Machine::new(world, "admin").run(&format!("hub backup file --database '{url}'")).fails()
}

#[test]
fn a_hub_serves_over_verified_and_bound_tls() {
    world(|world| {
        let postgres = postgres_with_tls(world);
        let settings = "sslmode=verify-full&sslrootcert=CA&channel_binding=require";
        let hub = Hub::start(world, 7402, Some(&url(world, "127.0.0.1", settings)));
        hub.set_up().run("hub whoami").ok().prints("admin");
        let encrypted = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) \
            WHERE application_name = 'pinfold-hub'";
        assert_eq!(postgres.query(encrypted).trim(), "t");
    });
}

#[test]
fn a_certificate_for_another_name_is_refused() {
    world(|world| {
        let _postgres = postgres_with_tls(world);
        open(world, &url(world, "localhost", "sslmode=disable")).says("is empty");
        open(world, &url(world, "localhost", "sslmode=verify-full&sslrootcert=CA"))
            .says("not valid for name");
    });
}

#[test]
fn a_certificate_from_another_authority_is_refused() {
    world(|world| {
        let _postgres = postgres_with_tls(world);
        let own = url(world, "127.0.0.1", "sslrootcert=CA");
        open(world, &own).says("is empty");
        open(world, &url(world, "127.0.0.1", "sslmode=verify-full"))
            .says("invalid peer certificate");
        // A new authority takes the file's place, and the server keeps the certificate that it has read.
        super::ip(&format!("address del {}/32 dev lo", super::BRIDGE));
        network(world);
        open(world, &own).says("invalid peer certificate");
    });
}

#[test]
fn a_server_that_does_not_bind_the_channel_is_refused() {
    world(|world| {
        let postgres = postgres_with_tls(world);
        world.write(world.outside.join("postgres/data/pg_hba.conf"), "host all all all password\n");
        postgres.crash();
        open(world, &url(world, "127.0.0.1", "sslrootcert=CA")).says("is empty");
        open(world, &url(world, "127.0.0.1", "sslrootcert=CA&channel_binding=require"))
            .says("channel binding");
    });
}

#[test]
fn a_wrong_setting_is_named() {
    world(|world| {
        open(world, &url(world, "127.0.0.1", "sslmode=verify_full"))
            .says("did you mean `verify-full`");
        open(world, &url(world, "127.0.0.1", "sslrootcert=/dev/null")).says("no PEM certificate");
    });
}
