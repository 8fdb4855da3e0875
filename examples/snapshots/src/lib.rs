//! A rule-based support agent for refunds, which runs without a model.

/// Refunds above this amount, in dollars, are escalated. Raise it to see a snapshot change.
const REFUND_LIMIT: u32 = 100;

/// The tools that the agent can call.
pub trait Shop {
    /// Returns the price of `order` in dollars.
    fn price(&self, order: &str) -> Option<u32>;
    /// Refunds `dollars` for `order` and returns the payment id.
    fn refund(&self, order: &str, dollars: u32) -> String;
    /// Escalates the request to a human.
    fn escalate(&self, order: &str, reason: &str);
}

/// Returns the reply to a customer's `request`.
pub fn answer(request: &str, shop: &impl Shop) -> String {
    let Some(order) = request.split([' ', '.', ',']).find(|word| word.starts_with('#')) else {
        return "Which order is this about?".to_owned();
    };
    match shop.price(order) {
        None => format!("I cannot find order {order}."),
        Some(price) if price <= REFUND_LIMIT => format!("I have refunded ${price} ({}).", shop.refund(order, price)),
        Some(_) => {
            shop.escalate(order, "above the refund limit");
            "A colleague will look at this today.".to_owned()
        }
    }
}
