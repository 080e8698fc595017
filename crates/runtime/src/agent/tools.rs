//! All that one agent can call.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use folkmoot_core::text::json_len;
use folkmoot_core::tool::Toolset;
use folkmoot_core::{Tool, ToolSpec};
use parking_lot::Mutex;

use super::ability::Ability;
use crate::digest;

/// An agent's abilities and their descriptions. The clones of an agent share one, since a schema
/// takes more memory than all the rest of an agent, and longer to copy.
#[derive(Clone, Default)]
pub(crate) struct Toolkit {
    abilities: Vec<Ability>,
    /// Each toolset, with the tools that it has among the abilities.
    sets: Vec<(Arc<dyn Toolset>, Tools)>,
    description: OnceLock<Arc<Specs>>,
}

type Tools = Arc<[Arc<dyn Tool>]>;

/// The descriptions in a pool, by their digests, so that agents that were defined apart share too.
#[derive(Default)]
pub(crate) struct SpecCache(Mutex<HashMap<u64, Arc<Specs>>>);

#[derive(PartialEq)]
struct Specs {
    specs: Arc<[ToolSpec]>,
    digest: u64,
    json_len: u64,
}

impl Toolkit {
    /// Adds an ability, and leaves those who share `toolkit` as they were.
    pub(crate) fn add(toolkit: &mut Arc<Self>, ability: Ability) {
        let toolkit = Arc::make_mut(toolkit);
        toolkit.abilities.push(ability);
        toolkit.description.take();
    }

    pub(crate) fn add_set(toolkit: &mut Arc<Self>, set: Arc<dyn Toolset>) {
        let tools = set.tools();
        tools.iter().for_each(|tool| Self::add(toolkit, Ability::Tool(Arc::clone(tool))));
        Arc::make_mut(toolkit).sets.push((set, tools));
    }

    pub(crate) fn has_sets(&self) -> bool {
        !self.sets.is_empty()
    }

    /// The same with the present tools of its toolsets, if those have changed. A new tool cannot
    /// take the name of another.
    pub(crate) async fn refreshed(&self) -> Option<Arc<Self>> {
        let mut sets = Vec::new();
        for (set, _) in &self.sets {
            set.refresh().await;
            sets.push((Arc::clone(set), set.tools()));
        }
        if sets.iter().zip(&self.sets).all(|(now, before)| Arc::ptr_eq(&now.1, &before.1)) {
            return None;
        }
        let mut abilities = self.abilities.clone();
        for old in self.sets.iter().flat_map(|(_, tools)| tools.iter()) {
            abilities.retain(|it| !matches!(it, Ability::Tool(tool) if Arc::ptr_eq(tool, old)));
        }
        let mut names: HashSet<String> = abilities.iter().map(|it| it.spec().name).collect();
        for tool in sets.iter().flat_map(|(_, tools)| tools.iter()) {
            if names.insert(tool.spec().name) {
                abilities.push(Ability::Tool(Arc::clone(tool)));
            }
        }
        Some(Arc::new(Self { abilities, sets, description: OnceLock::new() }))
    }

    /// Asks the tools for their specs, unless that has been done.
    pub(crate) fn describe(&self, cache: &SpecCache) {
        self.description.get_or_init(|| {
            let own = Specs::of(&self.abilities);
            let mut known = cache.0.lock();
            let known = known.entry(own.digest).or_insert_with(|| Arc::clone(&own));
            if *known == own { Arc::clone(known) } else { own }
        });
    }

    /// One for each ability.
    pub(crate) fn specs(&self) -> &Arc<[ToolSpec]> {
        &self.description().specs
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Ability, &ToolSpec)> {
        self.abilities.iter().zip(self.specs().iter())
    }

    /// A digest of all that the model is told of them.
    pub(crate) fn digest(&self) -> u64 {
        self.description().digest
    }

    /// The bytes of all specs as JSON.
    pub(crate) fn json_len(&self) -> u64 {
        self.description().json_len
    }

    fn description(&self) -> &Specs {
        self.description.get_or_init(|| Specs::of(&self.abilities))
    }
}

impl Specs {
    fn of(abilities: &[Ability]) -> Arc<Self> {
        let specs: Arc<[ToolSpec]> = abilities.iter().map(Ability::spec).collect();
        Arc::new(Self {
            digest: specs.iter().fold(0, |so_far, spec| {
                digest::mix(so_far, &[&spec.name, &spec.description, &spec.parameters.to_string()])
            }),
            json_len: specs.iter().map(|spec| json_len(spec) as u64).sum(),
            specs,
        })
    }
}

#[cfg(test)]
mod tests {
    use folkmoot_core::ToolSpec;
    use serde_json::json;

    use super::*;

    fn described(cache: &SpecCache, spec: ToolSpec) -> Arc<Toolkit> {
        let mut toolkit = Arc::default();
        Toolkit::add(&mut toolkit, Ability::Primitive(spec));
        toolkit.describe(cache);
        toolkit
    }

    #[test]
    fn only_specs_that_are_the_same_in_all_are_shared() {
        let (cache, spec) = (SpecCache::default(), ToolSpec::new("t", "", json!({})));
        let [one, same, safe] = [spec.clone(), spec.clone(), spec.safe_to_repeat(true)]
            .map(|spec| described(&cache, spec));
        assert!(Arc::ptr_eq(one.specs(), same.specs()));
        assert!(!one.specs()[0].safe_to_repeat && safe.specs()[0].safe_to_repeat);
    }

    #[test]
    fn an_addition_leaves_the_clones_alone() {
        let spec = |name| ToolSpec::new(name, "", json!({}));
        let first = described(&SpecCache::default(), spec("one"));
        let mut second = Arc::clone(&first);
        Toolkit::add(&mut second, Ability::Primitive(spec("two")));
        assert_eq!((first.specs().len(), second.specs().len()), (1, 2));
    }
}
