//! PostgreSQL: a small pool of connections, and one more that listens for other hubs.

use std::error::Error;
use std::future;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use deadpool::managed::QueueMode;
use deadpool_postgres::{Manager, Object, PoolError};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::timeout;
use tokio_postgres::types::private::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Cell, Row, postgres_url};
use crate::{Code, Failure, Result};

const CONNECTIONS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Pool {
    pool: deadpool_postgres::Pool,
    config: Config,
    tls: MakeRustlsConnect,
}

pub struct Connection {
    /// `None` only while it is dropped.
    client: Option<Object>,
    pub in_transaction: bool,
    has_timed_out: std::cell::Cell<bool>,
}

pub struct Listener {
    _client: Client,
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
        let (mut config, tls) = postgres_url::parse(url)?;
        config
            .application_name("pinfold-hub")
            .connect_timeout(Duration::from_secs(5))
            .tcp_user_timeout(Duration::from_secs(10))
            .keepalives_idle(Duration::from_secs(5))
            .keepalives_interval(Duration::from_secs(2));
        // The connection that was used last has the most statements prepared.
        let pool = deadpool_postgres::Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(CONNECTIONS)
            .queue_mode(QueueMode::Lifo)
            .build()
            .map_err(Code::Unavailable.cannot("use PostgreSQL"))?;
        Ok(Self { pool, config, tls })
    }

    pub async fn connection(&self) -> Result<Connection> {
        // Boxed, so that no call's future has the size of one that connects.
        let client = match timeout(TIMEOUT, Box::pin(self.pool.get())).await.map_err(silent)? {
            Err(PoolError::Backend(error)) => return Err(error.into()),
            client => client.map_err(silent)?,
        };
        Ok(Connection { client: Some(client), in_transaction: false, has_timed_out: false.into() })
    }

    pub async fn listen(&self, channels: &[&str]) -> Result<Listener> {
        let connecting = timeout(TIMEOUT, self.config.connect(self.tls.clone())).await;
        let (client, mut connection) = connecting.map_err(silent)??;
        let (sender, texts) = mpsc::unbounded_channel();
        spawn_local(async move {
            while let Some(Ok(message)) = future::poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(notification) = message {
                    let _ = sender.send(notification.payload().to_owned());
                }
            }
        });
        let listens: String = channels.iter().map(|name| format!("LISTEN {name};")).collect();
        timeout(TIMEOUT, client.batch_execute(&listens)).await.map_err(silent)??;
        Ok(Listener { _client: client, texts })
    }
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

impl Connection {
    fn client(&self) -> Result<&Object> {
        self.client.as_ref().ok_or_else(|| silent(()))
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let outcome = timeout(TIMEOUT, work).await.inspect_err(|_| self.has_timed_out.set(true));
        Ok(outcome.map_err(silent)??)
    }

    pub async fn each(
        &self,
        statement: &str,
        values: &[Cell],
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let client = self.client()?;
        let statement = self.in_time(client.prepare_cached(statement)).await?;
        let columns = statement.columns();
        let names: Rc<[String]> = columns.iter().map(|column| column.name().into()).collect();
        let mut rows = pin!(self.in_time(client.query_raw(&statement, values)).await?);
        while let Some(row) = self.in_time(rows.try_next()).await? {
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
        let client = self.client()?;
        let statement = self.in_time(client.prepare_cached(statement)).await?;
        let all = lists.iter().map(|values| client.execute_raw(&statement, values));
        self.in_time(try_join_all(all)).await.map(drop)
    }

    pub async fn script(&self, statements: &str) -> Result<()> {
        self.in_time(self.client()?.batch_execute(statements)).await
    }
}

/// Closing a connection is the one sure way to roll back without waiting.
impl Drop for Connection {
    fn drop(&mut self) {
        if self.in_transaction || self.has_timed_out.get() {
            drop(self.client.take().map(Object::take));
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
