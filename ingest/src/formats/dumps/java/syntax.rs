//! Frames, locks and states, in every spelling that JVMs and their tools use.

use tepui_schemas::{Frame, FrameKind, ThreadState};

use crate::formats::dumps::dump::{file_and_line, hex};
use crate::formats::dumps::locks::{Lock, Owner};
use crate::names;

// com.shop.Cart.add(Cart.java:7)
// java.lang.Thread.run(java.base@17/Thread.java:840)
// java.base@17/java.lang.Thread.run(Thread.java:840)
// com/shop/Cart.add(Ljava/lang/String;)V(Cart.java:7)[optimized]@0x11187A10
// com/shop/Cart.add(Cart.java:7(Compiled Code))
// com.shop.Cart.add(long) @bci=9, line=7 (Interpreted frame)
pub(super) fn frame(text: &str) -> Frame {
    let (name, rest) = text.split_once('(').unwrap_or((text, ""));
    let (file, line) = if let Some((_, position)) = rest.split_once(" @bci=") {
        let line = position.split_once("line=").and_then(|(_, line)| line.split([' ', ',']).next()?.parse().ok());
        ("", line.unwrap_or(0))
    } else {
        let rest = rest.split_once("(Compiled Code").map_or(rest, |(location, _)| location);
        let location = rest.rsplit('(').next().and_then(|last| last.split(')').next()).unwrap_or("");
        // IntelliJ's debugger gives a native method the line -1.
        let location = location.trim_end_matches(":-1");
        let (file, line) = file_and_line(location.rsplit('/').next().unwrap_or(location));
        if file.contains('.') { (file, line) } else { ("", 0) }
    };
    Frame::new(&function(name.trim()), file, line, FrameKind::Unmarked)
}

/// Drops the class loader and the module, which end in a slash just as JRockit's and OpenJ9's packages do.
fn function(name: &str) -> String {
    let name = names::without_generated(name);
    names::java(match name.rsplit_once('/') {
        Some((before, last))
            if before.contains(['.', '@']) || before.ends_with('/') || last.matches('.').count() > 1 =>
        {
            last
        }
        _ => &name,
    })
}

// <0x000000070fe20f58> (a java.lang.Object)
// <java.lang.Object@3f99bd52>
// java/lang/Object@0x0095C8D0[thin lock]
// java.lang.Object@53A90D0/53A90D8:
pub(super) fn lock(text: &str) -> Option<Lock> {
    let text = text.trim_start().trim_start_matches('<');
    let word = text.split(['>', ' ']).next()?;
    let (id, class, kind) = match word.rsplit_once('@') {
        Some((class, rest)) => {
            let kinds = [("[thin", "thin"), ("[fat", "fat"), ("[recursive", "recursive"), ("[biased", "biased")];
            let kind = kinds.iter().find(|(mark, _)| rest.contains(mark)).map_or("monitor", |(_, kind)| kind);
            (rest.split(['[', '/', ':', ',']).next()?, class, kind)
        }
        None => {
            let class = text.match_indices('(').find_map(|(at, _)| text[at..].strip_prefix("(a "));
            (word, class.and_then(|class| class.split(')').next()).unwrap_or("unknown"), "monitor")
        }
    };
    Some(Lock { key: hex(id)?, id: id.into(), class: names::java_class(class), kind })
}

// "credit" Id=13        "credit" t@13        credit id=13        #13        credit, id=13, cpu=7 nsecs
pub(super) fn owner(text: &str) -> Owner {
    let numbered = ["#", " Id=", ", id=", " id=", " t@"].iter().find_map(|mark| {
        let (name, id) = text.rsplit_once(mark)?;
        Some((name, id.split([' ', ')', ',']).next()?.parse().ok()?)).filter(|_| *mark != "#" || name.is_empty())
    });
    let name = numbered.map_or(text, |(name, _)| name);
    let name = quoted(name).map_or(name, |(name, _)| name);
    Owner { name: (!name.is_empty()).then(|| name.into()), id: numbered.map(|(_, id)| id) }
}

// 13 (credit)        13
pub(super) fn numbered_owner(text: &str) -> Option<Owner> {
    let (id, rest) = text.split_once(' ').unwrap_or((text, ""));
    let name = rest.strip_prefix('(').and_then(|name| name.strip_suffix(')'));
    Some(Owner { name: name.map(Into::into), id: Some(id.parse().ok().filter(|&id| id >= 0)?) })
}

/// What is between the first quote and the last, since a name can hold quotes, and what follows.
pub(super) fn quoted(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('"')?.rsplit_once('"')
}

/// A name from `java.lang.Thread.State`.
pub(super) fn state(word: &str) -> Option<ThreadState> {
    match word {
        "RUNNABLE" => Some(ThreadState::Runnable),
        "BLOCKED" => Some(ThreadState::Blocked),
        "WAITING" => Some(ThreadState::Waiting),
        "TIMED_WAITING" => Some(ThreadState::TimedWaiting),
        "NEW" | "TERMINATED" => Some(ThreadState::Unknown),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_frame_gives_the_same_one() {
        for text in [
            "com.shop.Cart.add(Cart.java:7)",
            "com.shop.Cart.add(shop@1.0/Cart.java:7)",
            "app//com.shop.Cart.add(Cart.java:7)",
            "shop/com.shop.Cart.add(Cart.java:7)",
            "loader/shop@1.0/com.shop.Cart.add(Cart.java:7)",
            "com/shop/Cart.add(Ljava/lang/String;)V(Cart.java:7)[optimized]",
            "com/shop/Cart.add(Cart.java:7)@0x11187A10",
            "com/shop/Cart.add(Cart.java:7(Compiled Code))",
        ] {
            assert_eq!(format!("{:?}", frame(text)), "com.shop.Cart.add(Cart.java:7)", "{text}");
        }
        assert_eq!(
            format!("{:?}", frame("app//Cart$$Lambda$9/0x0000000800cc1000.run(Unknown Source)")),
            "Cart$$Lambda.run"
        );
        assert_eq!(format!("{:?}", frame("a/B.c(Bytecode PC:4(Compiled Code))")), "a.B.c");
    }

    #[test]
    fn every_spelling_of_a_lock_gives_the_same_one() {
        for text in
            ["<0x00ab> (a a.B)", "<ab> (a a.B) owned by \"x@1\" t@2", "<a.B@ab>", "a/B@0x00AB[fat lock]", "a.B@AB/B3:"]
        {
            let lock = lock(text).unwrap();
            assert_eq!((lock.key, lock.class.as_str()), (0xab, "a.B"), "{text}");
        }
        assert_eq!(lock("<0xab> (a [Ljava.lang.String;)").unwrap().class, "java.lang.String[]");
        assert_eq!(lock("<no object reference available>"), None);
    }
}
