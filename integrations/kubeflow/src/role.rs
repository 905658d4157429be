//! What an object of any kind comes to: roles, each a number of pods made from one template.

use crate::at::At;

/// A pod's spec, and what a TrainJob lays over it.
#[derive(Clone)]
pub(crate) struct Template<'a> {
    pub(crate) spec: At<'a>,
    /// Parts of a pod's spec. Later ones prevail.
    pub(crate) patches: Vec<At<'a>>,
    /// A TrainJob's `resourcesPerNode`, which prevail in the container named [`TRAINER`].
    pub(crate) per_node: Option<At<'a>>,
}

/// The name that a runtime gives its training container, and the job of those that run it.
pub(crate) const TRAINER: &str = "node";

impl<'a> Template<'a> {
    pub(crate) fn new(spec: At<'a>) -> Self {
        Self { spec, patches: Vec::new(), per_node: None }
    }

    pub(crate) fn layers(&self) -> impl DoubleEndedIterator<Item = &At<'a>> {
        std::iter::once(&self.spec).chain(&self.patches)
    }

    /// For the fields that a patch replaces whole.
    pub(crate) fn last(&self, path: &str) -> Option<At<'a>> {
        self.layers().rev().find_map(|layer| layer.dig(path).given())
    }

    /// Those of every layer, the init containers too.
    pub(crate) fn containers(&self) -> Vec<At<'a>> {
        let lists = |layer: &At<'a>| ["containers", "initContainers"].map(|key| layer.get(key));
        self.layers().flat_map(lists).flat_map(|list| list.items()).collect()
    }

    /// The `resources` of each of its containers, or of the init containers, with what overrides
    /// them last.
    pub(crate) fn resources(&self, list: &str) -> Vec<(At<'a>, Vec<At<'a>>)> {
        let with_layers = |container: At<'a>| {
            let is_trainer = list == "containers" && container.get("name").text() == Some(TRAINER);
            let over = self.per_node.clone().filter(|_| is_trainer);
            let layers = [container.get("resources")].into_iter().chain(over).collect();
            (container, layers)
        };
        self.spec.get(list).items().into_iter().map(with_layers).collect()
    }
}

pub(crate) struct Role<'a> {
    pub(crate) name: &'a str,
    pub(crate) pods: u32,
    pub(crate) template: Template<'a>,
    /// The operator makes its pods only once others have run.
    pub(crate) is_late: bool,
}

/// The sizes that the workers' role may be given.
pub(crate) struct Sizes<'a> {
    pub(crate) least: u32,
    pub(crate) most: u32,
    pub(crate) preferred: Option<u32>,
    /// The field that says so.
    pub(crate) source: At<'a>,
}

#[derive(Default)]
pub(crate) struct Roles<'a> {
    /// The one whose pod leads comes first.
    pub(crate) all: Vec<Role<'a>>,
    /// The workers' index in `all`, if Godwit chooses their number.
    pub(crate) elastic: Option<(usize, Sizes<'a>)>,
    /// What the first pod runs, for show.
    pub(crate) command: Vec<&'a str>,
    pub(crate) priority: i32,
    pub(crate) total_steps: Option<u64>,
}

/// What `container` runs once `over` has replaced its fields. An image stands for its entry point.
pub(crate) fn command<'a>(container: &At<'a>, over: &At<'a>) -> Vec<&'a str> {
    let field = |key| over.get(key).given().unwrap_or_else(|| container.get(key));
    let mut words = field("command").texts();
    if words.is_empty() {
        words.extend(field("image").text());
    }
    words.extend(field("args").texts());
    words
}
