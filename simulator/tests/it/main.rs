//! Small simulations whose results can be worked out by hand. `toy` holds their inputs.

mod toy;

mod history;
mod inputs;
mod mix;
mod pack;
mod pollux;
mod spot;
mod synthetic;
