//! Limits on guessing. They are kept in the database, so that more hubs give no more tries.

use serde::Deserialize;

use crate::store::{Store, now, sql};
use crate::{Code, Result};

const WINDOW: i64 = 5 * 60_000;

#[derive(Deserialize)]
struct Attempts {
    count: i64,
    expires_at: i64,
}

/// Counts an attempt before it is made, against each subject and its most attempts in five minutes.
pub async fn spend(store: &Store, limits: &[(String, i64)]) -> Result<()> {
    for (subject, most) in limits {
        let counted = sql!(
            store,
            "INSERT INTO attempts VALUES ($1, 1, $3) ON CONFLICT (subject) DO UPDATE SET \
             count = CASE WHEN attempts.expires_at < $2 THEN 1 ELSE attempts.count + 1 END, \
             expires_at = CASE WHEN attempts.expires_at < $2 THEN $3 ELSE attempts.expires_at END RETURNING *",
            subject,
            now(),
            now() + WINDOW,
        )?;
        if let Some(over) = counted.first::<Attempts>()?.filter(|made| made.count > *most) {
            let seconds = (over.expires_at - now()) / 1000 + 1;
            return Err(
                Code::Busy.because(format!("too many attempts; try again in {seconds} seconds"))
            );
        }
    }
    Ok(())
}

/// Takes back an attempt that succeeded.
pub async fn refund(store: &Store, limits: &[(String, i64)]) -> Result<()> {
    for (subject, _) in limits {
        sql!(
            store,
            "UPDATE attempts SET count = count - 1 WHERE subject = $1 AND count > 0",
            subject
        )?;
    }
    Ok(())
}
