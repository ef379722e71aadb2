//! Reads a request's body within a limit, which holds after decompression too.

use std::io::Read;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use futures_util::StreamExt;
use ocx_engine::gateway::{Incoming, unhurried};

pub const MAX_BODY_BYTES: usize = 128 << 20;
/// Past this, a compressed body is measured before it is kept, so that a bomb costs no memory.
const UNMEASURED_BYTES: usize = 8 << 20;

pub type Refusal = (StatusCode, String);

fn too_large(limit: usize) -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, format!("The body is larger than {} MiB.", limit >> 20))
}

pub async fn read_body(headers: &HeaderMap, body: Body, limit: usize) -> Result<Bytes, Refusal> {
    let declared = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0);
    let mut chunks = body.into_data_stream();
    if declared <= limit {
        let mut whole = Vec::new();
        loop {
            match chunks.next().await {
                None => return Ok(whole.into()),
                Some(Err(error)) => {
                    return Err((StatusCode::BAD_REQUEST, format!("The body was not received: {error}.")));
                }
                Some(Ok(chunk)) if chunk.len() == declared && whole.is_empty() => return Ok(chunk),
                Some(Ok(chunk)) if whole.len() + chunk.len() > limit => break,
                Some(Ok(chunk)) => {
                    whole.reserve(declared.saturating_sub(whole.len()));
                    whole.extend_from_slice(&chunk);
                }
            }
        }
    }
    // A client that is still sending would see a reset in place of the reply.
    tokio::spawn(tokio::time::timeout(
        Duration::from_secs(5),
        chunks.take_while(|chunk| std::future::ready(chunk.is_ok())).count(),
    ));
    Err(too_large(limit))
}

pub async fn incoming(headers: HeaderMap, body: Body, local: bool) -> Result<Incoming, Refusal> {
    let sent = read_body(&headers, body, MAX_BODY_BYTES).await?;
    let (body, compressed) = match headers
        .get(CONTENT_ENCODING)
        .map(|name| name.as_bytes().to_ascii_lowercase())
        .as_deref()
    {
        None | Some(b"identity") => (sent, None),
        Some(b"zstd") => (decompress(&sent)?.into(), Some(sent)),
        Some(_) => {
            return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "The only content encoding accepted is zstd.".to_owned()));
        }
    };
    Ok(Incoming { headers, body, compressed, local })
}

fn decompress(sent: &[u8]) -> Result<Vec<u8>, Refusal> {
    let broken = |error: std::io::Error| (StatusCode::BAD_REQUEST, format!("The body is not valid zstd: {error}."));
    let reader = |limit: usize| {
        let mut decoder = zstd::Decoder::with_buffer(sent).map_err(broken)?;
        decoder.window_log_max(25).map_err(broken)?;
        Ok::<_, Refusal>(decoder.take(limit as u64 + 1))
    };
    let mut small = Vec::new();
    if reader(UNMEASURED_BYTES)?.read_to_end(&mut small).map_err(broken)? <= UNMEASURED_BYTES {
        return Ok(small);
    }
    drop(small);
    unhurried(true, || {
        let size = std::io::copy(&mut reader(MAX_BODY_BYTES)?, &mut std::io::sink()).map_err(broken)? as usize;
        if size > MAX_BODY_BYTES {
            return Err(too_large(MAX_BODY_BYTES));
        }
        let mut body = Vec::with_capacity(size);
        reader(size)?.read_to_end(&mut body).map_err(broken)?;
        Ok(body)
    })
}
