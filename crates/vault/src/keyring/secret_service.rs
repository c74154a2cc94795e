//! The desktop's keyring (GNOME Keyring, KWallet, KeePassXC), through the Secret Service API.

use std::time::Duration;

use pinfold_plumbing::dbus::{Bus, Reader, Writer};
use zeroize::Zeroizing;

use crate::Asking;
use crate::cipher::Key;

const SERVICE: &str = "/org/freedesktop/secrets";
/// The path that stands for "no such object" and "no prompt needed".
const NONE: &str = "/";
const TIME_TO_UNLOCK: Duration = Duration::from_secs(120);

pub struct SecretService {
    bus: Bus,
    session: String,
    asking: Asking,
}

impl SecretService {
    pub fn connect(asking: Asking) -> Option<Self> {
        let mut service = Self { bus: Bus::session()?, session: String::new(), asking };
        // Whoever can listen on this user's bus can as well ask the service for the key.
        let mut plain = Writer::new();
        plain.text("plain").signature("s").text("");
        let mut reply = service.call(SERVICE, ("Service", "OpenSession"), "sv", &plain)?;
        reply.signature().filter(|output| output == "s")?;
        reply.text()?;
        service.session = reply.text()?;
        Some(service)
    }

    pub fn find(&mut self, id: &str) -> Option<Key> {
        let item = self.items(&attributes_of_key(id))?.pop()?;
        let mut key = Key::default();
        hex::decode_to_slice(&*self.secret(&item)?, &mut *key).ok().map(|()| key)
    }

    pub fn secret(&mut self, item: &str) -> Option<Zeroizing<Vec<u8>>> {
        let mut session = Writer::new();
        session.text(&self.session);
        let mut secret = self.call(item, ("Item", "GetSecret"), "o", &session)?;
        let _session = secret.align(8).text()?;
        let _parameters = secret.bytes()?;
        Some(Zeroizing::new(secret.bytes()?.into()))
    }

    pub fn set_secret(&mut self, item: &str, secret: &[u8]) -> Option<()> {
        let mut body = Writer::new();
        body.text(&self.session).bytes(&[]).bytes(secret).text("text/plain");
        self.call(item, ("Item", "SetSecret"), "(oayays)", &body).map(drop)
    }

    pub fn store(&mut self, id: &str, key: &Key) -> Option<()> {
        let alias = ("Service", "ReadAlias");
        let collection = self.call(SERVICE, alias, "s", Writer::new().text("default"))?.text();
        let collection = collection.filter(|path| path != NONE)?;
        self.unlock(&collection)?;

        let mut item = Writer::new();
        item.array(8, |properties| {
            properties.text("org.freedesktop.Secret.Item.Label").signature("s");
            properties.text("Pinfold vault key").align(8);
            properties.text("org.freedesktop.Secret.Item.Attributes").signature("a{ss}");
            write_attributes(properties, &attributes_of_key(id));
        });
        // Some services keep only text.
        let digits = Zeroizing::new(hex::encode(**key));
        item.align(8).text(&self.session).bytes(&[]).bytes(digits.as_bytes()).text("text/plain");
        let replace = 1;
        item.number(replace);
        let mut reply =
            self.call(&collection, ("Collection", "CreateItem"), "a{sv}(oayays)b", &item)?;
        let _item = reply.text()?;
        self.prompt(&reply.text()?)
    }

    pub fn forget(&mut self, id: &str) -> Option<()> {
        for item in self.items(&attributes_of_key(id))? {
            let prompt = self.call(&item, ("Item", "Delete"), "", &Writer::new())?.text()?;
            self.prompt(&prompt)?;
        }
        Some(())
    }

    /// The items with these attributes that are unlocked, or that the user unlocks now.
    pub fn items(&mut self, attributes: &[(&str, &str)]) -> Option<Vec<String>> {
        let mut query = Writer::new();
        write_attributes(&mut query, attributes);
        let mut reply = self.call(SERVICE, ("Service", "SearchItems"), "a{ss}", &query)?;
        let mut items = reply.texts()?;
        let locked = reply.texts()?;
        items.extend(locked.into_iter().filter(|item| self.unlock(item).is_some()));
        Some(items)
    }

    fn unlock(&mut self, path: &str) -> Option<()> {
        let mut objects = Writer::new();
        objects.array(4, |objects| _ = objects.text(path));
        let mut reply = self.call(SERVICE, ("Service", "Unlock"), "ao", &objects)?;
        let _unlocked = reply.texts()?;
        self.prompt(&reply.text()?)
    }

    /// Lets the service show its own dialog, if it needs one.
    fn prompt(&mut self, prompt: &str) -> Option<()> {
        if prompt == NONE {
            return Some(());
        }
        if self.asking == Asking::Never {
            return None;
        }
        self.bus.subscribe(prompt)?;
        self.call(prompt, ("Prompt", "Prompt"), "s", Writer::new().text(""))?;
        let dismissed = self.bus.next_signal(prompt, TIME_TO_UNLOCK)?.number()?;
        (dismissed == 0).then_some(())
    }

    fn call(
        &mut self,
        path: &str,
        (interface, member): (&str, &str),
        signature: &str,
        body: &Writer,
    ) -> Option<Reader> {
        let interface = format!("org.freedesktop.Secret.{interface}");
        self.bus.call("org.freedesktop.secrets", path, (&interface, member), signature, body)
    }
}

fn attributes_of_key(id: &str) -> [(&str, &str); 2] {
    [("application", "pinfold"), ("vault", id)]
}

fn write_attributes(writer: &mut Writer, attributes: &[(&str, &str)]) {
    writer.array(8, |pairs| {
        for (name, value) in attributes {
            pairs.align(8).text(name).text(value);
        }
    });
}
