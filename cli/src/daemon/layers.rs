//! One definition of each setting, read from a flag, a variable or a TOML file, in that order.
//!
//! A daemon's settings are an ordinary clap struct. The command line is first read with every
//! value as optional text. [`Layered::resolve`] then fills the gaps from the file, and hands the
//! result to the struct's real parsers, so an error can name the place that a value came from.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};

use crate::config::SECRET_IN_FLAG;
use crate::failure::Usage;
use crate::show;

const FILE_ARG: &str = "settings_file";
const MAX_FILE_BYTES: u64 = 64 * 1024;

/// A daemon's flags. A field's name is its key in the file.
pub(crate) trait Settings: Args {
    /// The variable that may name the file.
    const FILE_VARIABLE: &'static str;
}

/// The flags and variables that were given for `T`.
#[derive(Clone, Debug)]
pub(crate) struct Layered<T> {
    given: ArgMatches,
    settings: PhantomData<T>,
}

/// A setting's text, and the words that name where it was written.
struct Value {
    text: OsString,
    origin: String,
}

impl<T: Settings> Layered<T> {
    /// As if `--config` were the only flag.
    pub(super) fn of_file(path: &Path) -> Result<Self, Usage> {
        let mut word = OsString::from("--config=");
        word.push(path);
        let given = Self::augment_args(bare_command()).try_get_matches_from([word]);
        Ok(Self { given: given.map_err(|error| Usage(reason(&error)))?, settings: PhantomData })
    }

    pub(super) fn resolve(&self) -> Result<T, Usage> {
        let strict = T::augment_args(bare_command()).mut_args(|arg| arg.env(None));
        let keys: Vec<&str> = strict.get_arguments().map(|arg| arg.get_id().as_str()).collect();
        let mut file = match self.file() {
            Some(path) => read_file(&path, &keys)?,
            None => BTreeMap::new(),
        };
        let is_secret_flag =
            |nats: Value| nats.origin == "--nats" && nats.text.as_encoded_bytes().contains(&b'@');
        if self.given_value("nats", "--nats", "").is_some_and(is_secret_flag) {
            show::warning(SECRET_IN_FLAG);
        }
        let (mut words, mut missing) = (Vec::new(), None);
        for arg in T::augment_args(bare_command()).get_arguments() {
            let key = arg.get_id().as_str();
            let flag = format!("--{}", arg.get_long().unwrap_or(key));
            let variable = arg.get_env().unwrap_or_default().to_string_lossy();
            match self.given_value(key, &flag, &variable).or_else(|| file.remove(key)) {
                Some(value) => words.push(checked_word(arg, &flag, value)?),
                None if arg.is_required_set() => {
                    missing.get_or_insert(Usage(format!(
                        "{key} is required; give {flag}, set {variable}, or write {key} in the \
                         --config file"
                    )));
                }
                None => {}
            }
        }
        if let Some(missing) = missing {
            return Err(missing);
        }
        let matches = strict.try_get_matches_from(words);
        matches.and_then(|all| T::from_arg_matches(&all)).map_err(|error| Usage(reason(&error)))
    }

    /// The settings file, which holds the daemon's password.
    pub(super) fn file(&self) -> Option<PathBuf> {
        self.given_value(FILE_ARG, "--config", T::FILE_VARIABLE).map(|path| path.text.into())
    }

    /// An empty variable counts as unset, because templates for Compose and systemd leave those.
    fn given_value(&self, key: &str, flag: &str, variable: &str) -> Option<Value> {
        let text = self.given.get_one::<OsString>(key)?.clone();
        match self.given.value_source(key)? {
            ValueSource::CommandLine => Some(Value { text, origin: flag.into() }),
            ValueSource::EnvVariable if !text.is_empty() => {
                Some(Value { text, origin: variable.into() })
            }
            _ => None,
        }
    }
}

impl<T: Settings> Args for Layered<T> {
    fn augment_args(command: Command) -> Command {
        let file =
            Arg::new(FILE_ARG).long("config").env(T::FILE_VARIABLE).value_name("FILE").help(
                "A TOML file of these settings. A flag beats a variable, which beats the file",
            );
        T::augment_args(command.arg(file)).mut_args(|arg| {
            let arg = arg.required(false).value_delimiter(None).hide_env_values(true);
            arg.value_parser(value_parser!(OsString))
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T> FromArgMatches for Layered<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self { given: matches.clone(), settings: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.given = matches.clone();
        Ok(())
    }
}

fn bare_command() -> Command {
    Command::new("settings").no_binary_name(true)
}

/// `--flag=value`, once the setting's own parser has accepted the value.
fn checked_word(arg: &Arg, flag: &str, value: Value) -> Result<OsString, Usage> {
    let mut word = OsString::from(format!("{flag}="));
    word.push(value.text);
    match bare_command().arg(arg.clone().env(None)).try_get_matches_from([&word]) {
        Ok(_) => Ok(word),
        Err(error) => Err(Usage(format!("{}: {}", value.origin, reason(&error)))),
    }
}

/// Leaves out clap's echo of the value, which may hold a password.
fn reason(error: &clap::Error) -> String {
    error.source().map_or_else(|| "needs a value in UTF-8 text".into(), ToString::to_string)
}

fn read_file(path: &Path, keys: &[&str]) -> Result<BTreeMap<String, Value>, Usage> {
    let fault = |what: String| Usage(format!("{}: {what}", path.display()));
    let mut values = BTreeMap::new();
    for (written, value) in read_table(path).map_err(fault)? {
        let key = keys.iter().find(|key| letters(key) == letters(&written));
        let key = key.ok_or_else(|| fault(unknown_key(&written, keys)))?;
        let text = as_text(value).map_err(|why| fault(format!("{key}: {why}")))?;
        let value = Value { text: text.into(), origin: format!("{}: {key}", path.display()) };
        if values.insert((*key).to_owned(), value).is_some() {
            return Err(fault(format!("{key}: is given twice; remove one")));
        }
    }
    Ok(values)
}

fn read_table(path: &Path) -> Result<toml::Table, String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| format!("cannot read the settings: {error}"))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("a settings file may have at most {MAX_FILE_BYTES} bytes"));
    }
    let text = text.trim_start_matches('\u{feff}');
    text.parse().map_err(|error: toml::de::Error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        format!("line {line}: {}; write each setting as key = \"value\"", error.message().trim())
    })
}

/// A value as it would follow its flag.
fn as_text(value: toml::Value) -> Result<String, &'static str> {
    match value {
        toml::Value::String(text) => Ok(text),
        toml::Value::Array(items) => {
            Ok(items.into_iter().map(as_text).collect::<Result<Vec<_>, _>>()?.join(","))
        }
        toml::Value::Table(_) => Err("takes a single value, not a table"),
        other => Ok(other.to_string()),
    }
}

/// A key's letters alone, so that `data-dir`, `dataDir` and `DATA_DIR` are all `data_dir`.
fn letters(key: &str) -> String {
    key.replace(['-', '_'], "").to_lowercase()
}

fn unknown_key(written: &str, keys: &[&str]) -> String {
    const ALIKE: f64 = 0.75;
    let written: String = written.chars().take(60).collect();
    let likeness = |key: &str| strsim::jaro_winkler(&letters(&written), &letters(key));
    let nearest = keys.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match nearest.filter(|key| likeness(key) >= ALIKE) {
        Some(key) => format!("unknown key {written:?}; did you mean {key}?"),
        None => format!("unknown key {written:?}; the keys are {}", keys.join(", ")),
    }
}
