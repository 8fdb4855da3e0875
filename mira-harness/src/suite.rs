//! Builds the tests of a plan: one for each case, one for each gate, and one for each eval that cannot run.

use std::collections::{BTreeMap, HashSet};

use mira::protocol::EvalInfo;
use mira::rules::{Case, Gates, Plan, Problem};
use mira::{Params, case_key};

use crate::args::Args;
use crate::filter::{TestFilter, TestIdentifiers};
use crate::names::{CANNOT_RUN, TestNameAllocator, format_name_suffix};

#[derive(Debug)]
pub struct EvalTest {
    pub name: String,
    /// Index into [`Plan::evals`].
    pub eval: usize,
    pub kind: EvalTestKind,
}

#[derive(Debug)]
pub enum EvalTestKind {
    Case(Case),
    /// The cases of an eval with `min_pass_rate` or a gate rule on one target. Never empty.
    Gate(Vec<Case>),
    CannotRun(Problem),
}

impl EvalTest {
    pub fn cases(&self) -> &[Case] {
        match &self.kind {
            EvalTestKind::Case(case) => std::slice::from_ref(case),
            EvalTestKind::Gate(cases) => cases,
            EvalTestKind::CannotRun(_) => &[],
        }
    }

    /// Returns whether the test is known in advance to produce no result.
    fn is_ignored(&self, plan: &Plan) -> bool {
        self.cases().first().is_some_and(|&case| !plan.target(case).available || plan.target(case).unscored)
    }
}

/// The selected tests, in order.
#[derive(Debug, Default)]
pub struct EvalSuite {
    pub tests: Vec<EvalTest>,
    /// Evals and samples that did not have to be loaded are not counted.
    pub filtered_out: usize,
}

impl EvalSuite {
    /// Selects the tests that match `args` and any `test_names`, and removes all other cases and problems from `plan`.
    pub fn select(plan: &mut Plan, args: &Args, gates: &Gates, test_names: Option<HashSet<String>>) -> Self {
        let mut selector = TestSelector {
            gates,
            test_names,
            plan,
            args,
            filter: TestFilter::new(args),
            names: TestNameAllocator::default(),
            suite: Self::default(),
        };
        (0..plan.evals.len()).for_each(|eval| selector.add_eval(eval));
        let suite = selector.suite;
        plan.cases = suite.tests.iter().flat_map(EvalTest::cases).copied().collect();
        plan.cases.sort();
        let problem = |test: &EvalTest| {
            if let EvalTestKind::CannotRun(problem) = &test.kind { Some(problem.clone()) } else { None }
        };
        plan.problems = suite.tests.iter().filter_map(problem).collect();
        suite
    }
}

/// Returns the path of the function that defines `eval`.
pub fn get_function_path(eval: &EvalInfo) -> &str {
    eval.origin.as_ref().map_or(&eval.name, |origin| &origin.function)
}

struct TestSelector<'a> {
    plan: &'a Plan,
    args: &'a Args,
    gates: &'a Gates,
    test_names: Option<HashSet<String>>,
    filter: TestFilter<'a>,
    names: TestNameAllocator,
    suite: EvalSuite,
}

impl TestSelector<'_> {
    fn add_eval(&mut self, eval: usize) {
        let plan = self.plan;
        let info = &plan.evals[eval].info;
        if let Some(problem) = plan.problems.iter().find(|problem| problem.name == info.name).cloned() {
            let name = self.names.allocate_unique_name(get_function_path(info), "", CANNOT_RUN);
            let selected = self.filter.selects_unrunnable_eval(build_identifiers(info, &name, &info.name));
            return self.add_test(selected, EvalTest { name, eval, kind: EvalTestKind::CannotRun(problem) });
        }

        let mut gates = BTreeMap::new();
        for (target_index, target) in info.targets.iter().enumerate() {
            if info.min_pass_rate.is_none() && !self.gates.has_fixed_rule(info, &target.label) {
                continue;
            }
            let name = self.names.allocate_unique_name(
                get_function_path(info),
                "",
                &format_name_suffix(&target.label, &Params::new()),
            );
            let key = case_key(&info.name, "", &target.label, &Params::new());
            gates.insert(
                target_index,
                (self.filter.selects_test(build_identifiers(info, &name, &key)), name, Vec::new()),
            );
        }
        let combinations = &plan.evals[eval].combinations;
        let suffixes = |target: &str| combinations.iter().map(|params| format_name_suffix(target, params)).collect();
        let suffixes: Vec<Vec<_>> = info.targets.iter().map(|target| suffixes(&target.label)).collect();
        let start = plan.cases.partition_point(|case| case.eval < eval);
        for &case in plan.cases[start..].iter().take_while(|case| case.eval == eval) {
            let name = self.names.allocate_unique_name(
                get_function_path(info),
                &plan.sample(case).id,
                &suffixes[case.target][case.combination],
            );
            let key = if self.filter.is_empty() { String::new() } else { plan.key(case) };
            let (identifiers, kind) = (build_identifiers(info, &name, &key), EvalTestKind::Case(case));
            match gates.get_mut(&case.target) {
                None => self.add_test(self.filter.selects_test(identifiers), EvalTest { name, eval, kind }),
                Some((true, _, members)) if !self.filter.skips_case(identifiers) => members.push(case),
                Some(_) if self.filter.selects_gated_case(identifiers) => {
                    self.add_test(true, EvalTest { name, eval, kind })
                }
                Some(_) => {}
            }
        }
        for (_, name, members) in gates.into_values() {
            self.add_test(!members.is_empty(), EvalTest { name, eval, kind: EvalTestKind::Gate(members) });
        }
    }

    fn add_test(&mut self, selected: bool, test: EvalTest) {
        let is_named = self.test_names.as_ref().is_none_or(|names| names.contains(&test.name));
        if selected && is_named && (!self.args.ignored || test.is_ignored(self.plan)) {
            self.suite.tests.push(test);
        } else {
            self.suite.filtered_out += 1;
        }
    }
}

fn build_identifiers<'a>(eval: &'a EvalInfo, name: &'a str, key: &'a str) -> TestIdentifiers<'a> {
    TestIdentifiers { function: get_function_path(eval), name, eval: &eval.name, key }
}
