/// The names and values of a row image or key, as JSON text. Stops early at anything that is not
/// a compact object of scalars.
pub fn fields(image: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = image;
    std::iter::from_fn(move || {
        let name = scalar(rest.get(1..)?)?;
        let value = scalar(rest[1 + name.len()..].strip_prefix(b":")?)?;
        rest = &rest[name.len() + value.len() + 2..];
        Some((name, value))
    })
}

/// The value of the field whose name, as JSON text, is `name`.
pub fn field<'a>(image: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    fields(image).find_map(|(found, value)| (found == name).then_some(value))
}

/// A value of an image without JSON's quotes and escapes. `None` if it is NULL.
pub fn text_of(value: &[u8]) -> Option<String> {
    match value {
        [b'"', ..] | b"null" => serde_json::from_slice(value).ok(),
        number => Some(String::from_utf8_lossy(number).into()),
    }
}

/// A column's name as `fields` gives it.
pub fn json_name(name: &str) -> String {
    serde_json::Value::from(name).to_string()
}

/// Joins names and values, each as JSON text, into an object.
pub fn object(fields: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>) -> String {
    let mut out = vec![b'{'];
    for (name, value) in fields {
        if out.len() > 1 {
            out.push(b',');
        }
        out.extend_from_slice(name.as_ref());
        out.push(b':');
        out.extend_from_slice(value.as_ref());
    }
    out.push(b'}');
    String::from_utf8_lossy(&out).into()
}

fn scalar(text: &[u8]) -> Option<&[u8]> {
    if !text.starts_with(b"\"") {
        return Some(&text[..memchr::memchr2(b',', b'}', text)?]);
    }
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(&text[..=at]);
        }
        at += 2;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn splits_around_escapes_and_punctuation() {
        let found: Vec<_> = super::fields(br#"{"a,\"":"x\\","b":-1.5,"c":null,"d":"}"}"#)
            .map(|(name, value)| format!("{}={}", name.escape_ascii(), value.len()))
            .collect();
        assert_eq!(
            found,
            [r#"\"a,\\\"\"=5"#, r#"\"b\"=4"#, r#"\"c\"=4"#, r#"\"d\"=3"#]
        );
    }
}
