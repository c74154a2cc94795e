//! The list of ref updates that opens a push, and the report that answers it.

use tokio::io::AsyncRead;

use super::recording_reader::RecordingReader;
use super::{ObjectId, PushError, pktline};

const MAX_UPDATES: usize = 20_000;
const MAX_REF_NAME: usize = 4096;
const MAX_REASON: usize = 1000;
const MALFORMED: PushError = PushError::Malformed("a ref update");

pub(super) struct Update {
    pub(super) old: ObjectId,
    pub(super) new: ObjectId,
    pub(super) name: String,
}

#[derive(Default)]
pub(super) struct Commands {
    pub(super) updates: Vec<Update>,
    capabilities: Vec<String>,
}

impl Update {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.splitn(3, ' ');
        let mut id = || ObjectId::from_hex(words.next()?.as_bytes());
        let old = id()?;
        let new = id()?;
        let name = words.next()?;
        let plain = name.starts_with("refs/")
            && name.len() <= MAX_REF_NAME
            && !name.contains(|it: char| it.is_control() || it == ' ')
            && !name.split('/').any(|part| part.is_empty() || part.starts_with('.'));
        (plain && old.0.len() == new.0.len()).then(|| Self { old, new, name: name.into() })
    }

    /// Whether it takes an existing ref somewhere else.
    pub(super) fn moves(&self) -> bool {
        !self.old.is_zero() && !self.new.is_zero()
    }
}

impl Commands {
    pub(super) async fn read(
        reader: &mut RecordingReader<impl AsyncRead + Unpin>,
    ) -> Result<Self, PushError> {
        let mut commands = Self::default();
        // A signed push has its updates inside the certificate, which the server joins before it reads the lines.
        let mut certificate: Option<String> = None;
        while let Some(packet) = pktline::read(reader).await? {
            let packet = String::from_utf8(packet).map_err(|_| MALFORMED)?;
            if let Some(certificate) = &mut certificate {
                certificate.push_str(&packet);
                continue;
            }
            let packet = packet.strip_suffix('\n').unwrap_or(&packet);
            let (line, capabilities) = packet.split_once('\0').unwrap_or((packet, ""));
            if commands.capabilities.is_empty() {
                commands.capabilities = capabilities.split_whitespace().map(Into::into).collect();
            }
            match line {
                "push-cert" if commands.updates.is_empty() => certificate = Some(String::new()),
                _ if line.starts_with("shallow ") => {}
                _ => commands.add(line)?,
            }
        }
        if let Some(certificate) = certificate {
            commands.add_signed(&certificate)?;
        }
        if commands.updates.iter().any(Update::moves) && commands.has("push-options") {
            while pktline::read(reader).await?.is_some() {}
        }
        Ok(commands)
    }

    fn add(&mut self, line: &str) -> Result<(), PushError> {
        if self.updates.len() == MAX_UPDATES {
            return Err(PushError::TooLarge);
        }
        self.updates.push(Update::parse(line).ok_or(MALFORMED)?);
        Ok(())
    }

    /// Takes only a certificate that no server could read differently: updates, then one signature, then its end.
    fn add_signed(&mut self, certificate: &str) -> Result<(), PushError> {
        let body = certificate
            .strip_suffix("push-cert-end\n")
            .filter(|it| !it.contains('\0') && !it.contains("push-cert-end"));
        let parts = body.and_then(|body| body.split_once("\n\n")?.1.split_once("-----BEGIN "));
        let armoured = |line: &str| !line.starts_with("-----BEGIN ") && !line.contains("refs/");
        let (updates, _) =
            parts.filter(|(_, signature)| signature.lines().all(armoured)).ok_or(MALFORMED)?;
        if !updates.ends_with('\n') {
            return Err(MALFORMED);
        }
        updates.split_terminator('\n').try_for_each(|line| self.add(line))
    }

    fn has(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|it| it == capability)
    }

    pub(super) fn rejection(&self, reason: &str) -> Vec<u8> {
        let reason: String =
            reason.chars().filter(|it| !it.is_control()).take(MAX_REASON).collect();
        let mut report = Vec::new();
        pktline::write(&mut report, b"unpack ok\n");
        for update in &self.updates {
            pktline::write(&mut report, format!("ng {} {reason}\n", update.name).as_bytes());
        }
        report.extend(pktline::FLUSH);
        if !self.has("side-band-64k") {
            return report;
        }
        let mut banded = Vec::new();
        for piece in report.chunks(pktline::MAX_PAYLOAD - 1) {
            pktline::write(&mut banded, &[&[1], piece].concat());
        }
        banded.extend(pktline::FLUSH);
        banded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(name: &str) -> String {
        format!("{} {} {name}\n", "1".repeat(40), "0".repeat(40))
    }

    async fn refs(packets: &[&str]) -> Result<Vec<String>, PushError> {
        let mut bytes = Vec::new();
        for packet in packets.iter() {
            pktline::write(&mut bytes, packet.as_bytes());
        }
        bytes.extend(pktline::FLUSH);
        let commands = Commands::read(&mut RecordingReader::new(bytes.as_slice(), 1 << 20)).await?;
        Ok(commands.updates.into_iter().map(|update| update.name).collect())
    }

    #[tokio::test]
    async fn every_update_is_seen() {
        let first = update("refs/heads/a\0 report-status");
        assert_eq!(
            refs(&["shallow 1", &first, &update("refs/tags/b")]).await.unwrap(),
            ["refs/heads/a", "refs/tags/b"]
        );
        assert!(refs(&[]).await.unwrap().is_empty());
    }

    #[tokio::test]
    async fn a_signed_push_is_read_from_its_certificate() {
        let signed = async |after: &str| {
            let signature = "-----BEGIN SSH SIGNATURE-----\nAAAA\n-----END SSH SIGNATURE-----\n";
            refs(&[
                "push-cert\0",
                "nonce 1\n",
                "\n",
                &update("refs/heads/a"),
                signature,
                after,
                "push-cert-end\n",
            ])
            .await
        };
        assert_eq!(signed("").await.unwrap(), ["refs/heads/a"]);
        assert!(signed(&update("refs/heads/hidden")).await.is_err());
    }

    #[tokio::test]
    async fn odd_names_are_refused() {
        for name in [
            "HEAD",
            "refs/heads/../main",
            "refs//heads/main",
            "refs/heads/a\nb",
            "refs/heads/main ",
        ] {
            assert!(refs(&[&update(name)]).await.is_err(), "{name:?}");
        }
    }
}
