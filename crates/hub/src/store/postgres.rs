//! PostgreSQL: a small pool of connections, and one more that listens for other hubs.

use std::cell::{Cell as Flag, RefCell};
use std::collections::HashMap;
use std::error::Error;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{future, io};

use futures_util::TryStreamExt;
use futures_util::future::{BoxFuture, try_join_all};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres::types::private::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{AsyncMessage, Client, Config, Socket, Statement};
use tokio_rustls::TlsConnector;

use super::{Cell, Row};
use crate::wire::is_local;
use crate::{Code, Failure, Result};

const CONNECTIONS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Pool {
    config: Config,
    tls: Option<TlsConnector>,
    idle: RefCell<Vec<Rc<Session>>>,
    room: Semaphore,
}

struct Session {
    client: Client,
    driver: JoinHandle<()>,
    prepared: RefCell<HashMap<String, Statement>>,
    is_stuck: Flag<bool>,
}

pub struct Connection<'a> {
    pool: &'a Pool,
    session: Rc<Session>,
    pub in_transaction: bool,
    _permit: SemaphorePermit<'a>,
}

pub struct Listener {
    session: Session,
    texts: mpsc::UnboundedReceiver<String>,
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        // The server's detail is left out, since it can quote stored values.
        let cause = match (error.as_db_error(), error.source()) {
            (Some(refusal), _) => refusal.message().to_owned(),
            (_, Some(cause)) => format!("{error}: {cause}"),
            _ => error.to_string(),
        };
        Code::Unavailable.cannot("use PostgreSQL")(cause)
    }
}

impl Pool {
    pub fn new(url: &str) -> Result<Self> {
        let mut config: Config = url.parse().map_err(|_| {
            Code::Invalid.because("write the database as postgres://USER:PASSWORD@HOST/NAME")
        })?;
        let is_here = |host: &Host| match host {
            Host::Tcp(name) => name.parse().is_ok_and(|host| is_local(&host)),
            Host::Unix(_) => true,
        };
        let is_here = config.get_hosts().iter().all(is_here)
            && config.get_hostaddrs().iter().all(|address| address.is_loopback());
        let needs_tls = !is_here || config.get_ssl_mode() == SslMode::Require;
        config
            .ssl_mode(if needs_tls { SslMode::Require } else { SslMode::Disable })
            .application_name("pinfold-hub")
            .connect_timeout(Duration::from_secs(5))
            .tcp_user_timeout(Duration::from_secs(10))
            .keepalives_idle(Duration::from_secs(5))
            .keepalives_interval(Duration::from_secs(2));
        let tls = needs_tls.then(connector).transpose()?;
        Ok(Self { config, tls, idle: RefCell::default(), room: Semaphore::new(CONNECTIONS) })
    }

    async fn connect(&self) -> Result<Listener> {
        let connecting = timeout(TIMEOUT, self.config.connect(Tls(self.tls.clone(), None))).await;
        let (client, mut connection) = connecting.map_err(silent)??;
        let (sender, texts) = mpsc::unbounded_channel();
        let driver = spawn_local(async move {
            while let Some(Ok(message)) = future::poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(notification) = message {
                    let _ = sender.send(notification.payload().to_owned());
                }
            }
        });
        let (prepared, is_stuck) = Default::default();
        Ok(Listener { session: Session { client, driver, prepared, is_stuck }, texts })
    }

    pub async fn connection(&self) -> Result<Connection<'_>> {
        let permit =
            timeout(TIMEOUT, self.room.acquire()).await.map_err(silent)?.map_err(silent)?;
        self.idle.borrow_mut().retain(|session| !session.client.is_closed());
        let idle = self.idle.borrow_mut().pop();
        let session = match idle {
            Some(session) => session,
            None => Rc::new(self.connect().await?.session),
        };
        Ok(Connection { pool: self, session, in_transaction: false, _permit: permit })
    }

    pub async fn listen(&self, channels: &[&str]) -> Result<Listener> {
        let listener = self.connect().await?;
        let listens: String = channels.iter().map(|name| format!("LISTEN {name};")).collect();
        listener.session.within(listener.session.client.batch_execute(&listens)).await?;
        Ok(listener)
    }
}

fn connector() -> Result<TlsConnector> {
    let config = rustls::ClientConfig::builder_with_provider(pinfold_gate::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(pinfold_gate::authorities(&|name| std::env::var_os(name)))
        .with_no_client_auth();
    Ok(std::sync::Arc::new(config).into())
}

fn silent<E>(_: E) -> Failure {
    Code::Unavailable.because("PostgreSQL does not answer")
}

impl Listener {
    /// `None` once the connection is lost, after which texts have been missed.
    pub async fn next(&mut self) -> Option<String> {
        self.texts.recv().await
    }
}

impl Session {
    async fn within<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let outcome = timeout(TIMEOUT, work).await.inspect_err(|_| self.is_stuck.set(true));
        Ok(outcome.map_err(silent)??)
    }

    async fn prepare(&self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.prepared.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.within(self.client.prepare(sql)).await?;
        self.prepared.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Connection<'_> {
    pub async fn each(
        &self,
        statement: &str,
        values: &[Cell],
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let session = &self.session;
        let statement = self.session.prepare(statement).await?;
        let columns = statement.columns();
        let names: Rc<[String]> = columns.iter().map(|column| column.name().into()).collect();
        let mut rows = pin!(session.within(session.client.query_raw(&statement, values)).await?);
        while let Some(row) = session.within(rows.try_next()).await? {
            let cells = columns.iter().enumerate().map(|(place, column)| match *column.type_() {
                Type::INT8 => row.try_get::<_, Option<i64>>(place).map(Cell::from),
                Type::INT4 => row.try_get::<_, Option<i32>>(place).map(|n| n.map(i64::from).into()),
                Type::BOOL => row.try_get::<_, Option<bool>>(place).map(Cell::from),
                Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(place).map(Cell::from),
                _ => row.try_get::<_, Option<String>>(place).map(Cell::from),
            });
            visit(Row { names: Rc::clone(&names), cells: cells.collect::<Result<_, _>>()? })?;
        }
        Ok(())
    }

    pub async fn many(&self, statement: &str, lists: &[Vec<Cell>]) -> Result<()> {
        let session = &self.session;
        let statement = self.session.prepare(statement).await?;
        let all = lists.iter().map(|values| session.client.execute_raw(&statement, values));
        session.within(try_join_all(all)).await.map(drop)
    }

    pub async fn script(&self, statements: &str) -> Result<()> {
        self.session.within(self.session.client.batch_execute(statements)).await
    }
}

/// Closing a connection is the one sure way to roll back without waiting.
impl Drop for Connection<'_> {
    fn drop(&mut self) {
        if !self.in_transaction && !self.session.is_stuck.get() {
            self.pool.idle.borrow_mut().push(Rc::clone(&self.session));
        }
    }
}

impl ToSql for Cell {
    fn to_sql(
        &self,
        wanted: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) if *wanted == Type::INT4 => {
                i32::try_from(*number)?.to_sql(wanted, out)
            }
            Self::Int(number) => number.to_sql_checked(wanted, out),
            Self::Text(text) => text.to_sql_checked(wanted, out),
            Self::Blob(bytes) => bytes.to_sql_checked(wanted, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// Rustls for the client library, with the name to verify once that is known.
struct Tls(Option<TlsConnector>, Option<ServerName<'static>>);

struct Encrypted(tokio_rustls::client::TlsStream<Socket>);

impl MakeTlsConnect<Socket> for Tls {
    type Stream = Encrypted;
    type TlsConnect = Self;
    type Error = io::Error;

    fn make_tls_connect(&mut self, host: &str) -> io::Result<Self> {
        Ok(Self(self.0.clone(), host.to_owned().try_into().ok()))
    }
}

impl TlsConnect<Socket> for Tls {
    type Stream = Encrypted;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Encrypted>>;

    fn connect(self, stream: Socket) -> Self::Future {
        Box::pin(async {
            let (connector, name) =
                self.0.zip(self.1).ok_or(io::Error::other("TLS needs a host name"))?;
            connector.connect(name, stream).await.map(Encrypted)
        })
    }
}

impl TlsStream for Encrypted {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

impl AsyncRead for Encrypted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, into)
    }
}

impl AsyncWrite for Encrypted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
