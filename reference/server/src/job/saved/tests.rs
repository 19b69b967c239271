use std::sync::mpsc;

use futures_util::FutureExt;

use super::*;
use crate::job::Notices;

fn spool_with(store: &Arc<Store>, bytes: usize) -> Spool {
    let mut spool = Spool::new(Some(store.clone()), "stdout", 10);
    spool.push(&vec![b'x'; bytes]);
    spool
}

/// A disk that hangs is a task that does: they hold up the same thread.
#[tokio::test(start_paused = true)]
async fn a_disk_that_hangs_costs_the_files_until_it_is_back() {
    let parent = tempfile::tempdir().unwrap();
    let store = Arc::new(Store::new(parent.path(), Notices::default()).unwrap());
    let (release, released) = mpsc::channel::<()>();
    assert!(store.ask(move |_| Ok(released.recv())).now_or_never().is_none());

    let mut flood = spool_with(&store, 9 << 20);
    store.has_room().await;
    flood.push(b"more");
    assert!(flood.store_in_use().is_none());
    let Some(Some(Saved::Lost(reason))) = spool_with(&store, 20).place.saved(20).now_or_never()
    else {
        panic!("a later call waits for the disk");
    };
    assert_eq!(reason, "TMPDIR is too slow");

    drop(release);
    tokio::time::resume();
    while store.ask(|_| Ok(())).await.is_err() {
        tokio::task::yield_now().await;
    }
    let Some(Saved::Whole(path)) = spool_with(&store, 20).place.saved(20).await else {
        panic!("the disk is back, and is not used");
    };
    assert_eq!(std::fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    assert!(matches!(flood.place.saved(0).await, Some(Saved::Lost(_))));
}
