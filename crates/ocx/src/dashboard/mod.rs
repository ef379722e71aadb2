use std::sync::Arc;
pub fn router() -> axum::Router<Arc<crate::server::App>> {
    let _ = crate::api::status_of;
    axum::Router::new()
}
pub fn sign_in_page() -> String {
    String::new()
}
