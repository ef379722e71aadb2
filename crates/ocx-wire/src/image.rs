//! Inline images, for dialects that take them apart from their URL.

use std::borrow::Cow;
use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::{ImageFormat, ImageReader};

use crate::json::Text;

/// The most base64 that every Anthropic-compatible host takes for one image.
const MAX_BASE64: usize = 5 << 20;

/// What a web URL's file name says that it holds.
pub fn media_type_by_name(url: &Text<'_>) -> Option<&'static str> {
    Some(ImageFormat::from_path(url.escaped().split(['?', '#']).next()?).ok()?.to_mime_type())
}

pub struct Inline {
    pub media_type: String,
    pub data: String,
}

impl Inline {
    /// None for a web URL. The media type comes from the bytes, since providers refuse a wrong label.
    pub fn from_url(url: &Text<'_>) -> Option<Self> {
        let url: Cow<'_, str> = url.decode();
        let (header, data) = url.strip_prefix("data:")?.split_once(";base64,")?;
        let head = data.get(..24).and_then(|head| BASE64_STANDARD.decode(head).ok()).unwrap_or_default();
        let media_type = image::guess_format(&head).map_or(header, |format| format.to_mime_type());
        Some(Self { media_type: media_type.to_owned(), data: data.to_owned() })
    }

    /// Shrinks an image that would be refused. The result depends on the image and `max_side` alone.
    pub fn fit(self, max_side: u32) -> Self {
        self.shrunk(max_side).unwrap_or(self)
    }

    fn shrunk(&self, max_side: u32) -> Option<Self> {
        let open = |base64: &str| {
            ImageReader::new(Cursor::new(BASE64_STANDARD.decode(base64).ok()?)).with_guessed_format().ok()
        };
        let dimensions = |base64: &str| open(base64)?.into_dimensions().ok();
        let (width, height) = self.data.get(..8192).and_then(dimensions).or_else(|| dimensions(&self.data))?;
        if width.max(height) <= max_side && self.data.len() <= MAX_BASE64 {
            return None;
        }
        let side = width.max(height).min(2000);
        let mut jpeg = Cursor::new(Vec::new());
        open(&self.data)?
            .decode()
            .ok()?
            .thumbnail(side, side)
            .into_rgb8()
            .write_to(&mut jpeg, ImageFormat::Jpeg)
            .ok()?;
        Some(Self { media_type: "image/jpeg".into(), data: BASE64_STANDARD.encode(jpeg.into_inner()) })
    }
}
