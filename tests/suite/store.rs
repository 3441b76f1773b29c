//! The contract that every store keeps, and what is particular to sled and to PostgreSQL.

use freeexile_framework::store::backup::Entry;
use freeexile_framework::store::{
    MemoryStore, PostgresOptions, PostgresStore, SledStore, Store, StoreError, Write,
};

use crate::support::assert_mentions;
use crate::support::live::runtime;
use crate::support::services::Postgres;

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

    // Reading claims nothing, and names may be any text.
    let (odd, epoch) = ("o'\0;é", Some(store.claim("o'\0;é").await.unwrap().epoch));
    assert!(store.read(odd).await.unwrap().is_empty());
    store.commit(&[vec![write(odd, epoch, odd, Some(b"\0"))]]).await.unwrap();
    assert_eq!(store.read(odd).await.unwrap(), [(odd.into(), vec![0])]);

    assert_eq!(store.account(2).await.unwrap().as_deref(), Some("bob"));
    store.forget("bob").await.unwrap();
    assert_eq!(
        (store.account(2).await.unwrap(), store.identify(&["bob".into()]).await.unwrap()),
        (None, vec![4])
    );
    exports_one_moment(store).await;
}

/// One coin goes from the first row to the last and back while an export is read slowly.
async fn exports_one_moment(store: impl Store) {
    let filler = (0..10_000).map(|owner| write(&format!("m{owner}"), None, "", Some(b"")));
    store.commit(&[filler.chain([write("0", None, "coin", Some(b""))]).collect()]).await.unwrap();
    let (out, mut batches) = tokio::sync::mpsc::channel(1);
    let read = async {
        let (mut rows, mut ends) = (Vec::new(), ["0", "z"]);
        while let Some(batch) = batches.recv().await {
            rows.extend::<Vec<_>>(batch);
            let moved =
                [write(ends[0], None, "coin", None), write(ends[1], None, "coin", Some(b""))];
            store.commit(&[moved.into()]).await.unwrap();
            ends[0] = "z";
        }
        rows
    };
    let (exported, entries) = tokio::join!(store.export(out), read);
    let count = |name| {
        entries.iter().filter(|it| matches!(it, Entry::Row { row, .. } if row == name)).count()
    };
    assert_eq!((exported.is_ok(), count("coin"), count("")), (true, 1, 10_001));
}

fn postgres(url: String, trusted: &str) -> Result<PostgresStore, StoreError> {
    let options = PostgresOptions { url, trusted: trusted.into(), connections: 4, lease: None };
    runtime().block_on(PostgresStore::open(&options))
}

#[test]
fn every_store_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    runtime().block_on(keeps_the_contract(MemoryStore::default()));
    runtime().block_on(keeps_the_contract(SledStore::open(folder.path()).unwrap()));
    let server = Postgres::new();
    runtime().block_on(keeps_the_contract(postgres(server.url(server.port), "").unwrap()));
}

#[test]
fn postgres_is_refused_if_it_is_untrusted_in_use_unsafe_or_from_a_newer_release() {
    let (mut server, identity) =
        (Postgres::new(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let (url, pem) = (server.url(server.port) + "?sslmode=require", identity.cert.pem());
    assert_mentions(postgres(url.clone(), &pem).err().unwrap(), &["TLS"]);
    for (file, text) in
        [("server.crt", &pem), ("server.key", &identity.signing_key.serialize_pem())]
    {
        let path = server.folder.path().join("db").join(file);
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
            .unwrap();
        server.own(path);
    }
    server.stop();
    server.start(&["-c", "ssl=on"]);
    assert_mentions(postgres(url.clone(), "").err().unwrap(), &["certificate"]);
    let first = postgres(url.clone(), &pem).unwrap();
    assert_eq!(server.sql("SELECT count(*) > 0 FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE ssl AND application_name = 'freeexile'"), "t");
    assert!(matches!(postgres(url.clone(), &pem), Err(StoreError::InUse(_))));
    drop(first);
    let lax = url.clone() + "&options=-csynchronous_commit%3Doff";
    assert_mentions(postgres(lax, &pem).err().unwrap(), &["synchronous_commit"]);
    server.sql("INSERT INTO freeexile.versions VALUES (2)");
    assert_mentions(postgres(url, &pem).err().unwrap(), &["format version 2", "upgrade"]);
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
