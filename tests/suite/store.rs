//! The contract that every store keeps, and what is particular to sled.

use freeexile_framework::store::{MemoryStore, SledStore, Store, StoreError, Write};

use crate::support::assert_mentions;
use crate::support::live::runtime;

fn write(owner: &str, epoch: Option<u64>, row: &str, value: Option<&[u8]>) -> Write {
    Write { owner: owner.into(), epoch, row: row.into(), value: value.map(Into::into) }
}

async fn keeps_the_contract(store: impl Store) {
    let accounts = ["ann", "bob", "ann"].map(String::from);
    assert_eq!(store.identify(&accounts).await.unwrap(), [1, 2, 1]);
    assert_eq!(store.identify(&["cat".into(), "bob".into()]).await.unwrap(), [3, 2]);

    let first = store.claim("a").await.unwrap();
    let old = Some(first.epoch);
    let group = [
        vec![
            write("a", old, "y", Some(b"1")),
            write("a", old, "x", Some(b"")),
            write("a", old, "z", Some(b"3")),
        ],
        vec![
            write("a", old, "z", None),
            write("ax", None, "", Some(b"another's")),
            write("a", old, "y", Some(b"2")),
        ],
    ];
    store.commit(&group).await.unwrap();
    let second = store.claim("a").await.unwrap();
    assert!(first.rows.is_empty() && second.epoch > first.epoch);
    assert_eq!(second.rows, [("x".into(), vec![]), ("y".into(), b"2".into())]);

    // A source that stalled in a transfer wakes after the destination has saved.
    let (source, destination) = (Some(second.epoch), Some(second.epoch + 1));
    store.commit(&[vec![write("a", destination, "y", Some(b"new"))]]).await.unwrap();
    for late in [old, source] {
        let group =
            [vec![write("b", None, "x", Some(b"1"))], vec![write("a", late, "y", Some(b"late"))]];
        assert!(matches!(store.commit(&group).await, Err(StoreError::Fenced(1))));
    }
    assert_eq!(
        (
            store.claim("b").await.unwrap().rows.len(),
            &store.claim("a").await.unwrap().rows[1].1[..]
        ),
        (0, &b"new"[..])
    );
}

#[test]
fn both_stores_keep_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    runtime().block_on(keeps_the_contract(MemoryStore::default()));
    runtime().block_on(keeps_the_contract(SledStore::open(folder.path()).unwrap()));
}

#[test]
fn sled_reopens_with_its_rows_large_ones_too_and_is_for_one_server_at_a_time() {
    let (folder, large) = (tempfile::tempdir().unwrap(), vec![7; 1 << 20]);
    for round in 0..5 {
        let store = SledStore::open(folder.path()).unwrap();
        assert!(matches!(SledStore::open(folder.path()), Err(StoreError::InUse(_))));
        let rows = runtime().block_on(store.claim("a")).unwrap().rows;
        assert!(rows.len() == round && rows.iter().all(|(_, value)| *value == large));
        runtime()
            .block_on(store.commit(&[vec![write("a", None, &round.to_string(), Some(&large))]]))
            .unwrap();
    }
}

#[test]
fn data_from_a_newer_release_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let db =
        sled::Config::new().path(folder.path().join("sled")).flush_every_ms(None).open().unwrap();
    db.insert("format", &2_u64.to_be_bytes()).and_then(|_| db.flush()).unwrap();
    drop(db);
    assert_mentions(
        SledStore::open(folder.path()).err().unwrap(),
        &["format version 2", "upgrade"],
    );
}
