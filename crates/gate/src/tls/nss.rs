//! Chromium reads no PEM file and no variable. It trusts what is in the user's NSS database, so the run gets one that
//! holds its authority.
//!
//! That is an SQLite file with one table of PKCS #11 objects. Its two pages are written here, since the library would
//! add to the start of every run. See <https://www.sqlite.org/fileformat.html>.

use sha1::{Digest, Sha1};

const PAGE: usize = 2048;
const FILE_HEADER: usize = 100;
const TABLE: &str = "nssPublic";

const CERTIFICATE: &[u8] = &[0, 0, 0, 1];
const X509: &[u8] = &[0; 4];
const TRUST: &[u8] = &[0xce, 0x53, 0x43, 0x53];
const TRUSTED_DELEGATOR: &[u8] = &[0xce, 0x53, 0x43, 0x52];
const MUST_VERIFY: &[u8] = &[0xce, 0x53, 0x43, 0x53];

/// One value in a row.
#[derive(Clone, Copy)]
enum Field<'a> {
    Null,
    Number(u8),
    Text(&'a str),
    Blob(&'a [u8]),
}

/// A database that trusts one self-signed certificate for servers. `None` if that is malformed or too long for a page.
pub(super) fn database(certificate: &[u8]) -> Option<Vec<u8>> {
    use Field::{Blob, Null, Number, Text};

    let (serial, issuer) = serial_and_issuer(certificate)?;
    let hash = Sha1::digest(certificate);
    // A column is named for its attribute's number. Each has a value for the certificate and one for its trust.
    let columns = [
        ("id", Number(1), Number(2)),
        ("a0", Blob(CERTIFICATE), Blob(TRUST)), // CKA_CLASS
        ("a1", Blob(&[1]), Blob(&[1])),         // CKA_TOKEN
        ("a2", Blob(&[0]), Blob(&[0])),         // CKA_PRIVATE
        ("a3", Blob(b"Pinfold"), Blob(b"Pinfold")), // CKA_LABEL
        ("a11", Blob(certificate), Null),       // CKA_VALUE
        ("a80", Blob(X509), Null),              // CKA_CERTIFICATE_TYPE
        ("a81", Blob(issuer), Blob(issuer)),    // CKA_ISSUER
        ("a82", Blob(serial), Blob(serial)),    // CKA_SERIAL_NUMBER
        ("a101", Blob(issuer), Null),           // CKA_SUBJECT
        ("a102", Blob(&[1]), Null),             // CKA_ID
        ("a170", Blob(&[1]), Blob(&[1])),       // CKA_MODIFIABLE
        ("ace534352", Null, Null),              // CKA_NSS_EMAIL
        ("ace536358", Null, Blob(TRUSTED_DELEGATOR)), // CKA_TRUST_SERVER_AUTH
        ("ace536359", Null, Blob(MUST_VERIFY)), // CKA_TRUST_CLIENT_AUTH
        ("ace53635a", Null, Blob(MUST_VERIFY)), // CKA_TRUST_CODE_SIGNING
        ("ace53635b", Null, Blob(MUST_VERIFY)), // CKA_TRUST_EMAIL_PROTECTION
        ("ace536360", Null, Blob(&[0])),        // CKA_TRUST_STEP_UP_APPROVED
        ("ace5363b4", Null, Blob(&hash)),       // CKA_CERT_SHA1_HASH
        ("ace5363b5", Null, Null),              // CKA_CERT_MD5_HASH
    ];
    let create = format!("CREATE TABLE {TABLE} ({})", columns.map(|column| column.0).join(", "));
    let schema = record(&[Text("table"), Text(TABLE), Text(TABLE), Number(2), Text(&create)]);
    let objects =
        [record(&columns.map(|column| column.1)), record(&columns.map(|column| column.2))];
    Some([leaf_page(file_header(), &[schema])?, leaf_page(Vec::new(), &objects)?].concat())
}

fn file_header() -> Vec<u8> {
    let mut header = b"SQLite format 3\0".to_vec();
    header.extend((PAGE as u16).to_be_bytes());
    // A rollback journal, no reserved bytes, and the three fractions that never vary.
    header.extend([1, 1, 0, 64, 32, 32]);
    // No change counted, two pages, none free, schema 1 in format 4, no cache size, no vacuum, UTF-8.
    header.extend([0, 2, 0, 0, 1, 4, 0, 0, 1].map(u32::to_be_bytes).as_flattened());
    header.resize(FILE_HEADER, 0);
    header
}

/// Adds a table's only page to what `page` starts with: a header, where each row is, and at the end the rows.
fn leaf_page(mut page: Vec<u8>, records: &[Vec<u8>]) -> Option<Vec<u8>> {
    const LEAF: u8 = 13;
    let mut cells = Vec::new();
    let mut pointers = Vec::new();
    for (record, row) in records.iter().zip(1..) {
        cells = [varint(record.len()), varint(row), record.clone(), cells].concat();
        pointers.extend((PAGE.checked_sub(cells.len())? as u16).to_be_bytes());
    }
    let cells_start = PAGE - cells.len();
    page.extend([LEAF, 0, 0]);
    page.extend((records.len() as u16).to_be_bytes());
    page.extend((cells_start as u16).to_be_bytes());
    page.push(0);
    page.extend(pointers);
    page.extend(vec![0; cells_start.checked_sub(page.len())?]);
    page.extend(cells);
    Some(page)
}

fn record(fields: &[Field<'_>]) -> Vec<u8> {
    let mut types = Vec::new();
    let mut values = Vec::new();
    for field in fields {
        let (serial_type, value) = match field {
            Field::Null => (0, &[][..]),
            Field::Number(number) => (1, std::slice::from_ref(number)),
            Field::Text(text) => (13 + 2 * text.len(), text.as_bytes()),
            Field::Blob(bytes) => (12 + 2 * bytes.len(), *bytes),
        };
        types.extend(varint(serial_type));
        values.extend_from_slice(value);
    }
    [varint(types.len() + 1), types, values].concat()
}

/// Two bytes are enough for whatever fits in a page.
fn varint(number: usize) -> Vec<u8> {
    match number {
        ..0x80 => vec![number as u8],
        _ => vec![(number >> 7) as u8 | 0x80, number as u8 & 0x7f],
    }
}

/// Each as a whole DER element.
fn serial_and_issuer(mut certificate: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut signed = take_element(&mut certificate)?.content;
    let mut fields = take_element(&mut signed)?.content;
    let _version = take_element(&mut fields)?;
    let serial = take_element(&mut fields)?;
    let _algorithm = take_element(&mut fields)?;
    let issuer = take_element(&mut fields)?;
    Some((serial.whole, issuer.whole))
}

struct Element<'a> {
    whole: &'a [u8],
    content: &'a [u8],
}

fn take_element<'a>(der: &mut &'a [u8]) -> Option<Element<'a>> {
    let (header, length) = match **der {
        [_, length @ ..=0x7f, ..] => (2, usize::from(length)),
        [_, 0x81, length, ..] => (3, usize::from(length)),
        [_, 0x82, high, low, ..] => (4, usize::from(u16::from_be_bytes([high, low]))),
        _ => return None,
    };
    let whole = der.split_off(..header + length)?;
    Some(Element { whole, content: whole.get(header..)? })
}
