mod checker;
mod scenarios;
