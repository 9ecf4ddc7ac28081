use prost::Message;
use serde_json::{Value, json};
use tepui_schemas::Profile;

use super::wire;
use crate::receivers::{Encoding, Result, received};

fn request(unit: i32, samples: Value) -> Value {
    let attribute = |key, value| json!({"key": key, "value": {"stringValue": value}});
    json!({
        "resourceProfiles": [{
            "resource": {"attributes": [attribute("service.name", "shop"), attribute("process.command_line", "--password")]},
            "scopeProfiles": [{"profiles": [{
                "sampleType": {"typeStrindex": 1, "unitStrindex": unit},
                "periodType": {"typeStrindex": 3, "unitStrindex": 4}, "period": "50000000",
                "timeUnixNano": "60000000000", "samples": samples
            }]}]
        }],
        "dictionary": {
            "stringTable": ["", "samples", "count", "cpu", "nanoseconds", "main", "hot", "/lib/libc.so.6", "thread.name"],
            "mappingTable": [{}, {"filenameStrindex": 7}],
            "functionTable": [{}, {"nameStrindex": 5}, {"nameStrindex": 6}],
            "locationTable": [{}, {"lines": [{"functionIndex": 2, "line": "7"}, {"functionIndex": 1}]}, {"mappingIndex": 1}],
            "stackTable": [{}, {"locationIndices": [2, 1]}],
            "linkTable": [{}, {"traceId": "0af7651916cd43dd8448eb211c80319c", "spanId": "b7ad6b7169203331"}],
            "attributeTable": [{}, {"keyStrindex": 8, "value": {"stringValue": "worker"}}]
        }
    })
}

fn binary(request: Value) -> Vec<u8> {
    serde_json::from_value::<wire::Request>(request).unwrap().encode_to_vec()
}

fn export(body: &[u8], encoding: Encoding) -> Result<Vec<Profile>> {
    received(|receiver| receiver.otlp_export(body, encoding))
}

#[test]
fn both_encodings_give_the_same_stacks_links_and_minutes() {
    let times = ["61000000000", "62000000000", "121000000000"];
    let request =
        request(2, json!([{"stackIndex": 1, "attributeIndices": [1], "linkIndex": 1, "timestampsUnixNano": times}]));
    let profiles = export(request.to_string().as_bytes(), Encoding::Json).unwrap();
    assert_eq!(profiles, export(&binary(request), Encoding::Binary).unwrap());

    assert_eq!(Vec::from_iter(profiles[0].labels.iter()), [("service", "shop")]);
    let [first, second] = &profiles[0].series[..] else { panic!("{profiles:?}") };
    assert_eq!((first.samples[0].value, second.samples[0].value, second.offset_micros), (2.0, 1.0, 60_000_000));
    assert_eq!(format!("{:?}", first.samples[0].stack), "[main, hot(:7)[inlined], [libc.so.6]]");
    let key = &first.key;
    assert_eq!(
        (&*key.sample_type, &*key.unit, key.period_nanos, &*key.thread),
        ("cpu", "samples", Some(50_000_000), "worker")
    );
    assert_eq!(
        Vec::from_iter(key.labels.iter()),
        [("span_id", "b7ad6b7169203331"), ("trace_id", "0af7651916cd43dd8448eb211c80319c")]
    );
}

#[test]
fn addresses_and_start_lines_are_kept_and_leave_the_id_as_it_was() {
    let mut plain = request(2, json!([{"stackIndex": 1, "values": [1]}]));
    let tables = &mut plain["dictionary"];
    tables["stringTable"][8] = json!("process.executable.build_id.gnu");
    tables["attributeTable"][1]["value"]["stringValue"] = json!("ab12");
    let mut detailed = plain.clone();
    let tables = &mut detailed["dictionary"];
    tables["mappingTable"][1] =
        json!({"filenameStrindex": 7, "memoryStart": "4096", "fileOffset": 512, "attributeIndices": [1]});
    tables["locationTable"][2]["address"] = json!("4100");
    tables["functionTable"][2]["startLine"] = json!(5);

    let [plain, detailed] = [plain, detailed].map(|it| export(&binary(it), Encoding::Binary).unwrap().remove(0));
    assert_eq!(detailed.id, plain.id);
    let [_, hot, libc] = detailed.series[0].samples[0].stack.frames() else { panic!("{detailed:?}") };
    assert_eq!(hot.parts().start_line, 5);
    assert_eq!((libc.name(), libc.parts().build_id, libc.parts().address), ("[libc.so.6]", "ab12", 516));
}

#[test]
fn a_breach_of_the_protocol_is_named() {
    for (unit, sample, cause) in [
        (2, json!({"stackIndex": 9, "values": [1]}), "no stack 9"),
        (2, json!({"stackIndex": 1, "linkIndex": -1, "values": [1]}), "no link -1"),
        (2, json!({"stackIndex": 1, "attributeIndices": [1]}), "neither values nor timestamps"),
        (2, json!({"stackIndex": 1, "attributeIndices": [1, 1], "timestampsUnixNano": [1, 2]}), "given twice"),
        (4, json!({"stackIndex": 1, "timestampsUnixNano": [1]}), "in nanoseconds has no values"),
        (2, json!({"stackIndex": 1, "values": [1, 2], "timestampsUnixNano": [1]}), "2 values and 1 timestamps"),
    ] {
        let refusal = export(&binary(request(unit, json!([sample]))), Encoding::Binary).unwrap_err().to_string();
        assert!(refusal.contains(cause) && refusal.contains("1.10"), "{refusal}");
    }
}

/// The one sample's packed value becomes a lone number of the same length.
fn unpacked(sample: Value) -> Result<Vec<Profile>> {
    let value = sample["values"][0].as_u64().unwrap() as u8;
    let mut body = binary(request(2, json!([sample])));
    let at = body.windows(3).position(|bytes| bytes == [0x22, 1, value]).unwrap();
    body[at..at + 3].copy_from_slice(&[0x20, 0x80 | value, 0]);
    export(&body, Encoding::Binary)
}

#[test]
fn a_value_need_not_be_packed_and_an_older_senders_link_is_not_taken_for_one() {
    let value = |sample| unpacked(sample).unwrap()[0].series[0].samples[0].value;
    assert_eq!(value(json!({"stackIndex": 1, "values": [77]})), 77.0);
    assert_eq!(value(json!({"stackIndex": 1, "linkIndex": 1, "values": [1]})), 1.0);
    // As protocol 1.9 writes the value 1 and the link 1.
    let refusal = unpacked(json!({"stackIndex": 1, "attributeIndices": [1], "values": [1]})).unwrap_err();
    assert!(refusal.to_string().contains("links where their values belong"), "{refusal}");
}

#[test]
fn no_damage_to_one_byte_panics() {
    let whole =
        binary(request(2, json!([{"stackIndex": 1, "linkIndex": 1, "values": [3], "timestampsUnixNano": [1]}])));
    let damaged =
        (0..whole.len()).flat_map(|at| [0, 0x7f, 0xff].map(|byte| [&whole[..at], &[byte], &whole[at + 1..]].concat()));
    assert!(damaged.filter(|body| export(body, Encoding::Binary).is_err()).count() > whole.len());
}
