//! What the host had when a run began.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pinfold_policy::places;
use serde::{Deserialize, Serialize};

use super::role::{Leads, destination};
use super::{Content, Findings, Role, Survey, Suspect};
use crate::Project;
use crate::format::AnyPath;
use crate::git::Past;
use crate::snapshot::{Place, Walk};

/// How many links and includes in a row are followed.
const MAX_LEADS: usize = 8;

/// The held files as the host had them when a run began.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Baseline {
    pub(super) files: BTreeMap<AnyPath, Content>,
    /// Where each pointer led.
    pub(super) destinations: BTreeMap<AnyPath, AnyPath>,
    pub leads: Leads,
    /// Empty. The stored format has a list here.
    unused: Vec<(u64, i64)>,
    pub(super) too_deep: BTreeSet<u64>,
    pub past: Past,
}

impl Baseline {
    pub fn of(
        findings: &mut Findings,
        project: &Project,
        roots: &[PathBuf],
        watches: Option<&super::Watches>,
    ) -> Self {
        let mut baseline = Self::default();
        baseline.extend(findings, project, roots, watches);
        baseline
    }

    /// Takes in what a walk found in some of the `roots`.
    pub fn extend(
        &mut self,
        findings: &mut Findings,
        project: &Project,
        roots: &[PathBuf],
        watches: Option<&super::Watches>,
    ) {
        self.too_deep.extend(findings.too_deep.iter().map(|(_, inode)| *inode));
        let mut suspects = std::mem::take(&mut findings.suspects);
        for _ in 0..MAX_LEADS {
            let followed = self.leads.paths().count();
            for (suspect, _) in suspects.iter() {
                self.add(suspect, project);
            }
            let survey = Survey::new(project).for_held_files(&self.leads, watches).by_name();
            for path in self.leads.paths().skip(followed) {
                let root = roots.iter().find(|root| path.starts_with(root) && path != *root);
                if let Some(((root, parent), name)) = root.zip(path.parent()).zip(path.file_name())
                    && !places::in_rebuildable_tree(path, root)
                {
                    Walk::new(&survey, None).revisit(&Place::spelt(parent, root, None), name);
                }
            }
            suspects = survey.take().suspects;
        }
        if let Some(watches) = watches {
            watches.reconsider(&self.leads);
        }
    }

    fn add(&mut self, suspect: &Suspect, project: &Project) {
        let Some(content) = Content::at(&suspect.path) else { return };
        self.leads.follow(suspect, &content, &project.workspace, &project.dirs.home);
        if suspect.role == Role::Pointer {
            let leads_to = destination(&suspect.path, &content).map(AnyPath);
            self.destinations.extend(leads_to.map(|to| (suspect.path.clone(), to)));
        }
        self.files.insert(suspect.path.clone(), content);
    }
}
