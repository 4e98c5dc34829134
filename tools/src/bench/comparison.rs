//! Expands what is to be compared into configurations.

use super::{Configuration, Results};
use crate::Result;
use ilrun_jit::Optimization;

pub struct Comparison {
    /// By the names that `--tier` takes.
    pub tiers: Vec<String>,
    /// `tiered` is run with each combination of these two.
    pub tier_thresholds: Vec<u32>,
    pub osr_thresholds: Vec<u32>,
    /// Each configuration that compiles is also run without each of these, one at a time.
    pub disabled: Vec<Optimization>,
    pub is_deterministic: bool,
    /// Whether each configuration of ilrun is also run with what earlier runs have left in a cache.
    pub includes_warm: bool,
    pub includes_dotnet: bool,
}

/// How a configuration's processes are started.
#[derive(Clone)]
pub enum Runner {
    Ilrun { flags: Vec<String>, is_warm: bool },
    Dotnet { is_precompiled: bool },
}

/// What ratios are taken to.
pub enum Baseline {
    /// This method, with the same parameters and run in the same way.
    Method(String),
    /// The same case, run in the way of this name.
    Runner(String),
}

impl Results {
    pub fn compare_with(&mut self, baseline: &Baseline) {
        let find = |it: &Configuration| {
            let (method, name) = match baseline {
                Baseline::Method(method) => (method, &it.name),
                Baseline::Runner(name) => (&it.method, name),
            };
            let is_it = |other: &Configuration| {
                (&other.method, &other.name, &other.parameters) == (method, name, &it.parameters)
            };
            self.configurations.iter().position(is_it)
        };
        let found: Vec<_> = self.configurations.iter().map(find).collect();
        self.configurations.iter_mut().zip(found).for_each(|(it, baseline)| it.baseline = baseline);
    }
}

impl Comparison {
    /// Each configuration's name, and how to run it.
    pub fn runners(&self) -> Result<Vec<(String, Runner)>> {
        if !self.tiers.iter().any(|tier| tier == "tiered") && self.tier_thresholds.len() + self.osr_thresholds.len() > 0
        {
            return Err("thresholds apply only to the tier `tiered`. Add it to --tier.".into());
        }
        let flags = |flag: &str, values: Vec<String>| {
            values.iter().map(|value| format!("--{flag}={value}")).collect::<Vec<_>>()
        };
        let counts = |flag, counts: &[u32]| flags(flag, counts.iter().map(u32::to_string).collect());
        let switches = flags("no-opt", self.disabled.iter().map(|it| it.name().to_owned()).collect());
        let each_with = |variants: &[Vec<String>], choices: &[String]| -> Vec<Vec<String>> {
            variants
                .iter()
                .flat_map(|base| choices.iter().map(|flag| [&base[..], std::slice::from_ref(flag)].concat()))
                .collect()
        };
        let mut runners = Vec::new();
        for tier in &self.tiers {
            let mut variants = vec![Vec::new()];
            for choices in
                [counts("tier-threshold", &self.tier_thresholds), counts("osr-threshold", &self.osr_thresholds)]
            {
                if tier == "tiered" && !choices.is_empty() {
                    variants = each_with(&variants, &choices);
                }
            }
            if tier != "interp" {
                variants.extend(each_with(&variants, &switches));
            }
            for mut flags in variants {
                let name = flags.iter().fold(tier.clone(), |name, flag| format!("{name} {flag}"));
                flags.push(format!("--tier={tier}"));
                flags.extend(self.is_deterministic.then(|| "--deterministic".to_owned()));
                let warm = (format!("{name} warm"), Runner::Ilrun { flags: flags.clone(), is_warm: true });
                runners.push((name, Runner::Ilrun { flags, is_warm: false }));
                runners.extend(self.includes_warm.then_some(warm));
            }
        }
        if self.includes_dotnet {
            runners.push(("dotnet".to_owned(), Runner::Dotnet { is_precompiled: true }));
            runners.push(("dotnet ReadyToRun=0".to_owned(), Runner::Dotnet { is_precompiled: false }));
        }
        Ok(runners)
    }
}
