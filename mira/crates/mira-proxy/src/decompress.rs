//! Decompresses gzip responses, which some gateways send although the proxy does not request them.
//!
//! `reqwest`'s `gzip` feature is not used, because Cargo would also enable it for the subject's own client.

use std::error::Error;
use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use hyper::body::{Body, Frame};
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH};

/// The compressed bytes decoded per frame. It bounds a frame to about 16 MiB, so that the body size limit applies.
const MAX_INPUT_BYTES: usize = 16 << 10;

struct GzipBody {
    compressed: reqwest::Body,
    /// The received bytes that are not yet decoded.
    input: Bytes,
    /// `None` after the end of the body.
    decoder: Option<MultiGzDecoder<Vec<u8>>>,
}

/// Returns `response`, with its body decoded as it arrives if it is compressed with gzip.
pub(crate) fn decompress_response(response: reqwest::Response) -> reqwest::Response {
    if !response.headers().get(CONTENT_ENCODING).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"gzip")) {
        return response;
    }
    let mut response = hyper::Response::<reqwest::Body>::from(response);
    response.headers_mut().remove(CONTENT_ENCODING);
    response.headers_mut().remove(CONTENT_LENGTH);
    let decoder = Some(MultiGzDecoder::new(Vec::new()));
    response.map(|compressed| reqwest::Body::wrap(GzipBody { compressed, input: Bytes::new(), decoder })).into()
}

impl Body for GzipBody {
    type Data = Bytes;
    type Error = Box<dyn Error + Send + Sync>;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Self { compressed, input, decoder } = self.get_mut();
        while let Some(active_decoder) = decoder {
            let output = if !input.is_empty() {
                active_decoder.write_all(&input.split_to(input.len().min(MAX_INPUT_BYTES)))?;
                active_decoder.flush()?;
                std::mem::take(active_decoder.get_mut())
            } else if let Some(frame) = ready!(Pin::new(&mut *compressed).poll_frame(cx)) {
                *input = frame?.into_data().unwrap_or_default();
                continue;
            } else {
                decoder.take().map(MultiGzDecoder::finish).transpose()?.unwrap_or_default()
            };
            if !output.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(output.into()))));
            }
        }
        Poll::Ready(None)
    }
}
