//! The tool that the model can call. It is executed on every replay; only model calls are recorded.

/// Returns the current temperature in `city`.
pub fn temperature(city: &str) -> String {
    match city {
        "Oslo" => "It is -3 degrees in Oslo.".to_owned(),
        "Cairo" => "It is 24 degrees in Cairo.".to_owned(),
        _ => format!("There is no station in {city}."),
    }
}
