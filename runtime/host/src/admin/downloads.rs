//! The admin API's two long answers: a backup, and the recording of the recent past.

use std::io::{self, Read};

use freeexile_sdk::Reject;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::sync::mpsc::{Receiver, channel};
use tokio::task::JoinHandle;

use super::Admin;
use super::api::not_found;
use crate::http::{self, Response};
use crate::server::blocking;

const PIECE_BYTES: u64 = 256 << 10;

impl Admin {
    pub(super) fn backup(&self) -> Result<Response, Reject> {
        let (store, (out, pieces)) = (self.handles()?.store, channel(2));
        let work = tokio::spawn(async move {
            freeexile_store::backup::write(&*store, out).await.map_err(io::Error::other)
        });
        Ok(download("application/x-ndjson", pieces, work))
    }

    pub(super) async fn recording(&self) -> Result<Response, Reject> {
        let files = blocking(self.shared.spool.clone(), |spool| {
            spool.map(|it| it.recent()).unwrap_or_default()
        })
        .await;
        if files.is_empty() {
            return Err(not_found("nothing is being kept: see `recording.keep`"));
        }
        let (out, pieces) = channel(2);
        let work = tokio::task::spawn_blocking(move || {
            for (file, length) in files {
                let mut file = file.take(length);
                while file.limit() > 0 {
                    let mut piece = Vec::new();
                    if file.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? == 0
                        || out.blocking_send(piece).is_err()
                    {
                        return Ok(());
                    }
                }
            }
            Ok(())
        });
        Ok(download("application/octet-stream", pieces, work))
    }
}

/// If `work` fails, the response is cut off and not ended, so that a client knows.
fn download(
    content_type: &'static str,
    pieces: Receiver<Vec<u8>>,
    work: JoinHandle<io::Result<()>>,
) -> Response {
    let frames =
        futures_util::stream::try_unfold((pieces, work), |(mut pieces, work)| async move {
            match pieces.recv().await {
                Some(piece) => Ok(Some((Frame::data(piece.into()), (pieces, work)))),
                None => work
                    .await?
                    .inspect_err(|error| tracing::error!("a download failed: {error}"))
                    .map(|()| None),
            }
        });
    http::streamed(content_type, StreamBody::new(frames).boxed_unsync())
}
