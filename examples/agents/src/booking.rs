//! An assistant that books a table and asks for any missing details.

/// Returns the assistant's next reply, given all of the guest's messages.
pub fn reply(guest_messages: &[String]) -> String {
    let words = || guest_messages.iter().flat_map(|message| message.split([' ', ',', '.']));
    let guests = words().find_map(|word| word.parse::<u32>().ok());
    let time = words().find(|word| word.contains(':'));
    match (guests, time) {
        (None, _) => "How many guests?".into(),
        (_, None) => "At what time?".into(),
        (Some(guests), Some(time)) => format!("Booked: a table for {guests} at {time}."),
    }
}
