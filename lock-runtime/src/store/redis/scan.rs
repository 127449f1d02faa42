//! Lists the keys under the prefix, a page at a time.

use std::collections::BTreeSet;

use super::Shared;
use super::names::RESERVED;
use super::scout::{Scout, refused};
use crate::protocol::Cause;

pub(super) async fn keys(shared: &Shared) -> Result<BTreeSet<String>, Cause> {
    let mut keys = BTreeSet::new();
    for primary in &shared.topology().primaries {
        let mut scout = Scout::new(primary.server.clone(), shared.options.timeout);
        let mut cursor = 0_u64;
        loop {
            let mut scan = redis::pipe();
            scan.cmd("SCAN")
                .arg(cursor)
                .arg("MATCH")
                .arg(shared.names.pattern())
                .arg("COUNT")
                .arg(1000);
            let page = scout
                .ask(&scan)
                .await?
                .remove(0)
                .extract_error()
                .map_err(refused)?;
            let names: Vec<Vec<u8>>;
            (cursor, names) = redis::from_redis_value(page).map_err(refused)?;
            let found = names.iter().filter_map(|name| {
                str::from_utf8(name)
                    .ok()?
                    .strip_prefix(&shared.names.prefix)
            });
            keys.extend(
                found
                    .filter(|key| !key.starts_with(RESERVED))
                    .map(String::from),
            );
            if cursor == 0 {
                break;
            }
        }
    }
    Ok(keys)
}
