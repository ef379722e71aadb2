//! `/guide`: the manual.

use askama::Template;
use ocx_engine::control::Control;
use ocx_engine::{Error, Result};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde::Deserialize;

use crate::dashboard::view::html;

/// Each page's name and Markdown.
const PAGES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/manual.rs"));
const FIRST_PAGE: &str = "subagents";

/// Which page to show.
#[derive(Deserialize)]
pub struct PageQuery {
    page: Option<String>,
}

#[derive(Template)]
#[template(path = "guide.html")]
struct Guide<'a> {
    name: &'a str,
    html: String,
}

fn title(markdown: &str) -> &str {
    markdown
        .lines()
        .next()
        .unwrap_or_default()
        .trim_start_matches("# ")
}

/// Where a link of the manual leads here. None for a file of the source that is no page.
fn address(link: &str) -> Option<String> {
    if link.starts_with('#') || link.contains("://") {
        return Some(link.to_owned());
    }
    let (name, fragment) = link.split_once(".md")?;
    PAGES
        .iter()
        .any(|(own, _)| *own == name)
        .then(|| format!("/guide?page={name}{fragment}"))
}

/// The id that GitHub gives the heading which `events` begin, since the manual's links name those.
fn heading_id(events: &[Event<'_>]) -> String {
    let own = events
        .iter()
        .take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_))));
    let words: String = own
        .filter_map(|event| match event {
            Event::Text(text) | Event::Code(text) => Some(text.to_lowercase()),
            _ => None,
        })
        .collect();
    words
        .replace(' ', "-")
        .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

fn rendered(markdown: &str) -> String {
    let events: Vec<_> = Parser::new_ext(markdown, Options::ENABLE_TABLES).collect();
    let mut is_link_kept = true;
    let shown = events
        .iter()
        .cloned()
        .enumerate()
        .filter_map(|(index, mut event)| {
            match &mut event {
                Event::Start(Tag::Heading { id, .. }) => {
                    *id = Some(heading_id(&events[index..]).into())
                }
                Event::Start(Tag::Link { dest_url, .. }) => {
                    let address = address(dest_url);
                    is_link_kept = address.is_some();
                    *dest_url = address?.into();
                }
                Event::End(TagEnd::Link) if !is_link_kept => return None,
                _ => {}
            }
            Some(event)
        });
    let mut text = String::new();
    pulldown_cmark::html::push_html(&mut text, shown);
    text
}

pub fn render(_: &Control, query: PageQuery) -> Result<String> {
    let wanted = query.page.as_deref().unwrap_or(FIRST_PAGE);
    let page = PAGES.iter().find(|(name, _)| *name == wanted);
    let (name, markdown) =
        page.ok_or_else(|| Error::NotFound("The manual has no such page.".to_owned()))?;
    html(&Guide {
        name,
        html: rendered(markdown),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_link_within_the_manual_leads_to_a_page_and_a_heading() {
        let pages: std::collections::HashMap<_, _> = PAGES
            .iter()
            .map(|(name, text)| (*name, rendered(text)))
            .collect();
        let mut count = 0;
        for (name, page) in &pages {
            let links = page
                .split("href=\"")
                .skip(1)
                .map(|rest| rest.split('"').next().unwrap());
            for link in links.filter(|link| !link.contains("://")) {
                let (path, heading) = link.split_once('#').unwrap_or((link, ""));
                let target = &pages[path.strip_prefix("/guide?page=").unwrap_or(name)];
                assert!(
                    heading.is_empty() || target.contains(&format!("id=\"{heading}\"")),
                    "{name}: {link}"
                );
                count += 1;
            }
        }
        assert!(count > 50, "{count}");
    }
}
