//! Text in the NATS server's own format.

use godwit_bus::Identity;

use super::host::Host;

/// All within the cluster's folder. The servers' machines need this folder and nothing else.
pub(crate) const FOLDER: &str = "nats";
pub(crate) const USERS: &str = "nats/users.conf";
pub(crate) const CERT: &str = "nats/cert.pem";
pub(crate) const KEY: &str = "nats/key.pem";
pub(crate) const CA: &str = "nats/ca.pem";

/// The server's default, 2 s, is too short while a whole cluster reconnects at once.
const LOGIN_SECONDS: u32 = 10;

/// The passwords are not hashed: they cannot be guessed, whoever reads this file can read the
/// server's key too, and the server would spend a bcrypt on every command.
pub(super) fn users<'a>(logins: impl Iterator<Item = (&'a Identity, &'a String)>) -> String {
    let allow = |subjects: &[String]| {
        let subjects: Vec<_> = subjects.iter().map(|subject| quoted(subject)).collect();
        format!("{{allow: [{}]}}", subjects.join(", "))
    };
    let user = |(identity, password): (&Identity, &String)| {
        let may = identity.permissions();
        format!(
            "    {{user: \"{identity}\", password: {}, permissions: {{\n      \
             publish: {}\n      subscribe: {}\n    }}}}\n",
            quoted(password),
            allow(&may.publish),
            allow(&may.subscribe),
        )
    };
    format!(
        "# `godwit access` writes this file anew from access.toml.\n\
         authorization {{\n  timeout: {LOGIN_SECONDS}\n  users: [\n{}  ]\n}}\n",
        logins.map(user).collect::<String>()
    )
}

/// For a server of a cluster that spans regions. The tag lets JetStream put a stream's replicas
/// in different ones. Short pings drop a silent region's routes in seconds and not minutes,
/// before they back up and stall those who publish.
pub(crate) fn in_region(region: &str) -> String {
    format!("server_tags: [\"region:{region}\"]\nping_interval: \"3s\"\nping_max: 3\n")
}

/// Turns on what keeps the event feeds and the inbox. `by_region` puts each of a stream's three
/// replicas in another region, and so takes three regions.
pub(crate) fn jetstream(folder: &str, by_region: bool) -> String {
    let spread = if by_region { ", unique_tag: \"region:\"" } else { "" };
    format!("jetstream {{store_dir: {}{spread}}}\n", quoted(folder))
}

/// What all the servers of one cluster have in common.
pub(crate) struct Group<'a> {
    /// The cluster's folder. The server would take a relative path from where it was started.
    pub(crate) root: &'a str,
    pub(crate) has_ca: bool,
    /// Where each listens for the others. Empty for a lone server.
    pub(crate) routes: Vec<Host>,
    pub(crate) route_password: String,
}

impl Group<'_> {
    /// The settings of the server at this position.
    pub(crate) fn server(&self, position: usize, host: &Host, region: Option<&str>) -> String {
        let listen = quoted(host.listen_address());
        let mut text = format!(
            "server_name: \"godwit-{}\"\nhost: {listen}\nport: {}\ninclude \"users.conf\"\n{}",
            position + 1,
            host.port,
            self.tls(""),
        );
        text.extend(region.map(in_region));
        if let Some(own) = self.routes.get(position) {
            let password = &self.route_password;
            let others = self.routes.iter().filter(|other| *other != own);
            let route = |other| format!("    \"nats-route://route:{password}@{other}\"\n");
            text += &format!(
                "cluster {{\n  name: \"godwit\"\n  host: {listen}\n  port: {}\n  \
                 no_advertise: true\n  \
                 authorization {{user: \"route\", password: \"{password}\", timeout: {LOGIN_SECONDS}}}\n\
                 {}  routes: [\n{}  ]\n}}\n",
                own.port,
                self.tls("  "),
                others.map(route).collect::<String>(),
            );
        }
        text
    }

    fn tls(&self, indent: &str) -> String {
        let files = [("cert_file", CERT), ("key_file", KEY)].into_iter();
        let files = files.chain(self.has_ca.then_some(("ca_file", CA)));
        let line = |(key, file)| {
            format!("{indent}  {key}: {}\n", quoted(&format!("{}/{file}", self.root)))
        };
        let files: String = files.map(line).collect();
        format!("{indent}tls {{\n{files}{indent}  timeout: {LOGIN_SECONDS}\n{indent}}}\n")
    }
}

fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | '$' | '\0'..='\x1f' => format!("\\x{:02x}", u32::from(c)),
        plain => plain.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
