//! Which keys a call locks.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use lock_runtime::{LockError, distributed_lock};

use crate::support::{Outcome, assert_send, locked, scoped};

const REGION: &str = "eu";

struct Order {
    id: u64,
    line: (u8, (u8, u8)),
}

/// Defines a function that returns what is locked while it runs, and calls it. The options, the
/// parameters and the attribute thus come from different macro contexts.
macro_rules! locks {
    ([$($options:tt)*] $($name:ident: $type:ty = $value:expr),*) => {{
        #[distributed_lock($($options)*)]
        async fn report($($name: $type),*) -> Outcome<String> {
            Ok(locked().await)
        }
        assert_send(report($($value),*)).await.unwrap()
    }};
}

#[tokio::test]
async fn a_template_names_arguments_constants_and_fields() {
    scoped(async {
        let order = Order {
            id: 7,
            line: (1, (2, 3)),
        };
        assert_eq!(locks!([key = "plain"]), "plain");
        assert_eq!(locks!([key = "stock:{item}"] item: u64 = 42), "stock:42");
        assert_eq!(
            locks!([key = "{REGION}:{self::REGION}:{u8::MAX:x}"]),
            "eu:eu:ff"
        );
        assert_eq!(
            locks!([key = "{o.id}/{o.line.0}/{o.line.1.1}"] o: &Order = &order),
            "7/1/3"
        );
        assert_eq!(locks!([key = "{type}{r#type}"] r#type: char = 'a'), "aa");
        assert_eq!(
            locks!([key = "재고:{품목}"] 품목: &str = "사과"),
            "재고:사과"
        );
        assert_eq!(locked().await, "");
    })
    .await;
}

#[tokio::test]
async fn a_template_takes_format_specs_and_escapes() {
    scoped(async {
        assert_eq!(locks!([key = "{id:04}"] id: u8 = 7), "0007");
        assert_eq!(locks!([key = "{id::>3}"] id: u8 = 7), "::7");
        assert_eq!(
            locks!([key = "{id:0width$}"] id: u8 = 7, width: usize = 3),
            "007"
        );
        assert_eq!(locks!([key = "{id:?}"] id: Option<u8> = Some(7)), "Some(7)");
        assert_eq!(locks!([key = "{{{id}}}:{{id}}"] id: u8 = 7), "{7}:{id}");
        assert_eq!(locks!([key = "#general#{id}#"] id: u8 = 7), "#general#7#");
    })
    .await;
}

#[tokio::test]
async fn the_text_of_an_argument_stays_text() {
    scoped(async {
        let text = "{id}');redis.call('flushall";
        assert_eq!(locks!([key = "{id}"] id: &str = text), text);
    })
    .await;
}

#[tokio::test]
async fn any_other_key_goes_through_display() {
    scoped(async {
        assert_eq!(locks!([key = name] name: String = "a".into()), "a");
        assert_eq!(locks!([key = id + 1] id: u8 = 7), "8");
        assert_eq!(
            locks!([key = format!("n:{}", name.len())] name: &str = "abc"),
            "n:3"
        );
        assert_eq!(locks!([key = concat!("#", "id", "{}")]), "#id{}");
        assert_eq!(locks!([key = async { id }.await] id: u8 = 7), "7");
    })
    .await;
}

#[tokio::test]
async fn a_key_passed_as_a_macro_fragment_is_still_a_template() {
    macro_rules! define {
        ($key:expr) => {
            #[distributed_lock(key = $key)]
            async fn report(id: u8) -> Outcome<String> {
                Ok(locked().await)
            }
        };
    }
    define!("n:{id}");
    scoped(async { assert_eq!(report(7).await.unwrap(), "n:7") }).await;
}

#[tokio::test]
async fn the_key_is_worked_out_once_before_the_body() {
    #[distributed_lock(key = calls.replace(calls.get() + 1) + id)]
    async fn change(calls: &Cell<u8>, mut id: u8) -> Outcome<(u8, String)> {
        id += 1;
        Ok((id, locked().await))
    }
    scoped(async {
        let calls = Cell::new(0);
        assert_eq!(change(&calls, 7).await.unwrap(), (8, "7".into()));
        assert_eq!(calls.get(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_list_mixes_templates_and_expressions() {
    scoped(async {
        assert_eq!(
            locks!([keys = ["a:{x}", "a:{y}", x + y]] x: u8 = 2, y: u8 = 1),
            "3 a:1 a:2"
        );
        assert_eq!(
            locks!([keys = ["a:{x}", "a:{y}"]] x: u8 = 1, y: u8 = 1),
            "a:1"
        );
        assert_eq!(locks!([keys = &["a:{x}"]] x: u8 = 1), "a:1");
        assert_eq!(locks!([keys = vec!["a:{x}", "b"]] x: u8 = 1), "a:1 b");
    })
    .await;
}

#[tokio::test]
async fn any_other_keys_is_an_iterable() {
    scoped(async {
        assert_eq!(locks!([keys = ids] ids: Vec<u8> = vec![1, 2]), "1 2");
        assert_eq!(
            locks!([keys = &ids] ids: BTreeSet<u8> = [1, 2].into()),
            "1 2"
        );
        assert_eq!(
            locks!([keys = ids] ids: impl Iterator<Item = u8> = 1..3),
            "1 2"
        );
        assert_eq!(locks!([keys = 1..=last] last: u8 = 2), "1 2");
        assert_eq!(
            locks!([keys = ids.iter().map(|id| id * 2)] ids: &[u8] = &[1, 2]),
            "2 4"
        );
        assert_eq!(
            locks!([keys = ids.into_iter().rev()] ids: Vec<u8> = vec![1, 2]),
            "1 2"
        );
    })
    .await;
}

#[tokio::test]
async fn keys_leaves_a_collection_to_the_body() {
    #[distributed_lock(keys = ids)]
    async fn owned(ids: Vec<u8>) -> Outcome<(Vec<u8>, String)> {
        Ok((ids, locked().await))
    }
    #[distributed_lock(keys = ids)]
    async fn borrowed(ids: &[u8]) -> Outcome<(usize, String)> {
        Ok((ids.len(), locked().await))
    }
    #[distributed_lock(keys = batch.0)]
    async fn field(batch: (Arc<[u8]>,)) -> Outcome<String> {
        Ok(locked().await)
    }
    scoped(async {
        assert_eq!(owned(vec![1, 2]).await.unwrap(), (vec![1, 2], "1 2".into()));
        assert_eq!(borrowed(&[1, 2]).await.unwrap(), (2, "1 2".into()));
        assert_eq!(field(([1, 2].into(),)).await.unwrap(), "1 2");
    })
    .await;
}

#[tokio::test]
async fn a_key_that_turns_out_empty_is_invalid() {
    #[distributed_lock(key = "{name}")]
    async fn named(name: &str) -> Outcome {
        unreachable!()
    }
    scoped(async { assert!(matches!(named("").await, Err(LockError::Invalid { .. }))) }).await;
}
