//! Renders a report for a terminal, a CI server or a browser.

pub mod html;
pub mod junit;
pub mod terminal;
