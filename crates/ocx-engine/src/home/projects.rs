//! Which of the config's projects a folder is in.

use ocx_policy::config::{Config, Project, is_within};
use ocx_workspace::Place;

/// The projects whose rules hold for some work.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// By their folders, innermost first.
    pub projects: Vec<(String, Project)>,
    /// What the work is recorded under: the innermost project, or else its repository.
    pub name: Option<String>,
}

impl Placement {
    /// The projects that hold one of `places`, and after them those that are named in `earlier`.
    pub fn of(config: &Config, places: &[&Place], earlier: &[String]) -> Self {
        let holds = |folder: &str| {
            places.iter().any(|place| {
                is_within(&place.real, folder) || is_within(&place.in_main_checkout, folder)
            })
        };
        let found = config
            .projects
            .iter()
            .filter(|(folder, _)| holds(folder) || earlier.contains(folder));
        let mut projects: Vec<_> = found
            .map(|(folder, own)| (folder.clone(), own.clone()))
            .collect();
        projects.sort_by_key(|(folder, _)| std::cmp::Reverse((holds(folder), folder.len())));
        let repository = places.first().map(|place| &place.root);
        let name = projects
            .first()
            .map(|(folder, _)| folder)
            .or(repository)
            .cloned();
        Self { projects, name }
    }

    /// The innermost project's choice, among those that have made one.
    pub fn innermost<T>(&self, choice: impl Fn(&Project) -> Option<T>) -> Option<T> {
        self.projects
            .iter()
            .find_map(|(_, project)| choice(project))
    }
}
