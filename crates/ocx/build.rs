//! Lists the manual's pages, which the dashboard serves. A packaged crate holds only its readme.

use std::fmt::Write;
use std::path::{Path, PathBuf};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let package = PathBuf::from(std::env::var("CARGO_MANIFEST_DIR")?);
    let readme = package.join(std::env::var("CARGO_PKG_README")?);
    let folder = readme.parent().unwrap_or(Path::new("."));
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut paths = std::fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|own| own == "md"));
    paths.sort();
    let mut pages = String::new();
    for path in paths {
        let name = path.file_stem().unwrap_or_default();
        writeln!(pages, "({name:?}, include_str!({path:?})),")?;
    }
    let list = Path::new(&std::env::var("OUT_DIR")?).join("manual.rs");
    Ok(std::fs::write(list, format!("&[{pages}]"))?)
}
