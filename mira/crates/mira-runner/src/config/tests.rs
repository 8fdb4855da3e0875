//! Tests for deserializing `mira.toml`. Error messages are covered by the CLI tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn parse_config(text: &str) -> Result<Config, ConfigError> {
    TomlFile::new(Path::new(Config::FILE_NAME), text.to_owned()).parse()
}

fn read_documented_example() -> String {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/configuration.md")).unwrap();
    page.split_once("```toml").unwrap().1.split_once("```").unwrap().0.to_owned()
}

#[test]
fn parses_documented_example() {
    let config = parse_config(&read_documented_example()).unwrap();
    let agent = config.get_launcher(config.default_launcher.as_ref().unwrap()).unwrap();
    assert_eq!(agent.program, Some(StudyProgram::Bin("agent-evals".into())));
    assert_eq!(agent.package.as_deref(), Some("agent"));
    assert_eq!(config.results.dir, Some("evals/results".into()));
    assert!(config.environment.enabled);
    assert_eq!(config.environment.labels["team"], "search");
    let smoke = config.get_preset("smoke").unwrap();
    assert_eq!(smoke.targets, ["sim"]);
    assert_eq!(smoke.samples, ["geo/*", "math/easy-*"]);
    assert_eq!(smoke.timeout, Some(Duration::from_secs(30)));
    let price = Price { input: 1.25, output: 10.0, cache_read: Some(0.125), cache_write: None };
    assert_eq!(config.targets["openai/gpt-6.1-sol"].price, Some(price));
    assert_eq!(parse_config(&format!("\u{feff}{}", read_documented_example().replace('\n', "\r\n"))).unwrap(), config);
    assert_eq!(
        parse_config(&read_documented_example().replace("30", "\"30\"").replace("1.25", "\"1.25\"")).unwrap(),
        config
    );
}

#[test]
fn all_axes_syntaxes_are_equivalent() {
    for axes in [r#"{ k = ["1", "b"] }"#, r#"{ k = [1, "b"] }"#, r#"{ k = "1, b" }"#, r#""k=1,b""#, r#"["k = 1,b"]"#] {
        let config = parse_config(&format!("presets.p.axes = {axes}")).unwrap();
        assert_eq!(config.presets["p"].axes, [("k".to_owned(), vec!["1".to_owned(), "b".to_owned()])].into(), "{axes}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn corrupted_file_parses_or_reports_line_number(at in 0..read_documented_example().len(), cut in 0..12usize, text in "\\PC{0,4}") {
        let mut corrupted = read_documented_example();
        corrupted.replace_range(at..read_documented_example().len().min(at + cut), &text);
        if let Err(error) = parse_config(&corrupted) {
            let line = error.to_string().split(':').nth(1).and_then(|line| line.parse::<usize>().ok());
            prop_assert!(line.is_some_and(|line| line <= corrupted.lines().count() + 1), "{error}");
        }
    }
}
