//! Makes `cx.endpoint()` a compile error that names the `models` feature, when that feature is disabled.

use crate::RunCx;

/// Has no implementations, so that the bound of `RunCx::endpoint` cannot be met.
#[diagnostic::on_unimplemented(
    message = "the model endpoint needs the `models` feature of mira-core",
    label = "add `features = [\"models\"]` to the mira-core dependency in Cargo.toml"
)]
pub trait ModelsFeature {}

/// Has the same public fields as the real endpoint, to avoid follow-on compile errors.
pub struct Endpoint {
    /// The base URL of the proxy.
    pub url: String,
    /// The API key for the proxy.
    pub key: String,
}

#[doc(hidden)]
impl RunCx {
    pub fn endpoint<'a>(&'a self) -> Endpoint
    where
        &'a Self: ModelsFeature,
    {
        unreachable!("the bound cannot be met")
    }
}
