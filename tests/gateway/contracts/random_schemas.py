"""Generate random schemas, mutations of them, and values that are likely, but not certain, to be valid."""

import copy

PROPERTY_NAMES = ["a", "b", "c"]
SCALARS = [
    None,
    True,
    False,
    "",
    "x",
    "y",
    "xy",
    "yyy",
    "xyxyx",
    *(numerator / 2 for numerator in range(-3, 12)),
    1000,
    -1000,
]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def generate_schema(rng, depth, use_all_keywords):
    """`use_all_keywords` adds the keywords whose changes cannot always be proved compatible."""
    forms = ["number", "string", "enum", "type"]
    if depth > 0:
        forms += ["array", "object", "object", "anyOf", "$ref"]
        if use_all_keywords:
            forms += ["oneOf", "allOf", "not", "if", "mixed", "bool"]
    form = rng.choice(forms)

    def generate_subschema():
        return generate_schema(rng, depth - 1, use_all_keywords)

    def sample_keywords(**factories):
        return {key: factory() for key, factory in factories.items() if rng.random() < 0.4}

    def create_integer_factory(low, high):
        return lambda: rng.randint(low, high)

    if form == "number":
        bounds = sample_keywords(
            minimum=create_integer_factory(0, 1),
            maximum=create_integer_factory(3, 4),
            multipleOf=lambda: rng.choice([0.5, 2]),
        )
        if rng.random() < 0.4:
            bounds |= sample_keywords(
                exclusiveMinimum=create_integer_factory(0, 1), exclusiveMaximum=create_integer_factory(3, 4)
            )
        return {"type": rng.choice(["integer", "number"])} | bounds
    if form == "string":
        extra_keywords = sample_keywords(pattern=lambda: rng.choice(["^x", "y$"])) if use_all_keywords else {}
        return (
            {"type": "string"}
            | sample_keywords(minLength=create_integer_factory(0, 1), maxLength=create_integer_factory(1, 3))
            | extra_keywords
        )
    if form == "enum":
        return rng.choice([{"enum": rng.sample(SCALARS[:14], 3)}, {"const": rng.choice(SCALARS)}])
    if form == "type":
        return {"type": rng.sample(TYPES, rng.randint(1, 3))}
    if form == "array":
        extra_keywords = (
            sample_keywords(
                prefixItems=lambda: [generate_subschema()],
                uniqueItems=lambda: True,
                contains=generate_subschema,
            )
            if use_all_keywords
            else {}
        )
        return (
            {"type": "array", "items": generate_subschema()}
            | sample_keywords(minItems=create_integer_factory(0, 1), maxItems=create_integer_factory(1, 3))
            | extra_keywords
        )
    if form == "object":
        names = rng.sample(PROPERTY_NAMES, rng.randint(0, 2))
        schema = {"type": "object", "properties": {name: generate_subschema() for name in names}}
        schema["required"] = [name for name in names if rng.random() < 0.4]
        # Always explicit: the diff treats an omitted keyword specially, which test_diff.py covers.
        schema["additionalProperties"] = rng.choice([False, False, True, generate_subschema()])
        if use_all_keywords and rng.random() < 0.5:
            schema |= sample_keywords(
                patternProperties=lambda: {rng.choice(["^a", "^z"]): generate_subschema()},
                dependentRequired=lambda: {rng.choice(PROPERTY_NAMES): [rng.choice(PROPERTY_NAMES)]},
                propertyNames=lambda: {"enum": rng.sample([*PROPERTY_NAMES, "z"], 3)},
                minProperties=create_integer_factory(0, 2),
                maxProperties=create_integer_factory(1, 2),
            )
        return schema
    if form == "$ref":
        return {"$ref": rng.choice(["#/$defs/leaf", "#/$defs/tree"])}
    if form == "not":
        return {"not": generate_subschema()}
    if form == "if":
        return {"if": generate_subschema(), "then": generate_subschema()} | sample_keywords(
            **{"else": generate_subschema}
        )
    if form == "mixed":
        first, second = generate_subschema(), generate_subschema()
        return first | second if isinstance(first, dict) and isinstance(second, dict) else first
    if form == "bool":
        return rng.random() < 0.7
    return {form: [generate_subschema() for _ in range(rng.randint(1, 3))]}


def generate_document(rng, use_all_keywords):
    """Return an input schema with the arguments `a` and `b`, and a simple and a recursive definition."""
    tree = {
        "a": generate_schema(rng, 1, use_all_keywords),
        "b": {"type": "array", "items": {"$ref": "#/$defs/tree"}},
    }
    return {
        "type": "object",
        "properties": {
            "a": generate_schema(rng, 3, use_all_keywords),
            "b": generate_schema(rng, 1, use_all_keywords),
        },
        "additionalProperties": False,
        "$defs": {
            "leaf": generate_schema(rng, 0, use_all_keywords),
            "tree": {"type": "object", "properties": tree, "additionalProperties": False},
        },
    }


def iter_subschema_locations(container, key):
    """Yield the (container, key) location of each subschema."""
    yield container, key
    if not isinstance(schema := container[key], dict):
        return
    for keyword, value in schema.items():
        if keyword in ("items", "additionalProperties", "not", "if", "then", "else", "contains"):
            yield from iter_subschema_locations(schema, keyword)
        elif keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
            for index in range(len(value)):
                yield from iter_subschema_locations(value, index)
        elif keyword in ("properties", "patternProperties"):
            for name in value:
                yield from iter_subschema_locations(value, name)


def mutate_document(rng, document, use_all_keywords):
    """Return a copy in which one subschema is replaced, wrapped, or has keywords removed or changed."""
    document = copy.deepcopy(document)
    roots = [document["properties"], document["$defs"]["tree"]["properties"]]
    locations = [
        location for root in roots for name in root for location in iter_subschema_locations(root, name)
    ]
    container, key = rng.choice([*locations, (document["$defs"], "leaf")])
    schema, replacement = container[key], generate_schema(rng, 0 if key == "leaf" else 1, use_all_keywords)
    mutation_roll = rng.random()
    if mutation_roll < 0.15 or not isinstance(schema, dict) or not schema:
        container[key] = replacement
    elif mutation_roll < 0.25:
        container[key] = {
            rng.choice(["anyOf", "oneOf", "allOf"] if use_all_keywords else ["anyOf"]): [schema, replacement]
        }
    elif mutation_roll < 0.45 and (keywords := sorted(schema.keys() - {"additionalProperties"})):
        del schema[rng.choice(keywords)]
    else:
        candidates = (generate_schema(rng, 0 if key == "leaf" else 1, use_all_keywords) for _ in range(200))
        objects = (candidate for candidate in candidates if isinstance(candidate, dict))
        same_type_schema = next(
            (candidate for candidate in objects if candidate.get("type") == schema.get("type")), {}
        )
        if use_all_keywords or "type" in schema:
            for keyword in rng.sample(sorted(same_type_schema), min(2, len(same_type_schema))):
                schema[keyword] = same_type_schema[keyword]
    return document


def generate_value(rng, schema, root, depth=6):
    if not isinstance(schema, dict) or not schema or not depth:
        if depth and rng.random() < 0.5:
            return generate_value(rng, {"type": rng.choice(["array", "object"])}, root, min(depth, 2))
        return rng.choice(SCALARS)
    if "$ref" in schema:
        return generate_value(rng, root["$defs"][schema["$ref"].rpartition("/")[2]], root, depth)
    members = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
    members += [schema[keyword] for keyword in ("if", "then", "else") if keyword in schema]
    if members and ("type" not in schema or rng.random() < 0.5):
        return generate_value(rng, rng.choice(members), root, depth)
    if "enum" in schema or "const" in schema:
        return rng.choice(schema.get("enum", [schema.get("const")]))
    json_type = schema.get("type", TYPES)
    json_type = json_type if isinstance(json_type, str) else rng.choice(json_type)
    if json_type == "array":
        size = rng.choice([0, 1, 1, 1, 2, 2, 3, 4])
        items = [*schema.get("prefixItems", ()), *[schema.get("items", True)] * size][:size]
        return [generate_value(rng, item, root, depth - 1) for item in items]
    if json_type == "object":
        properties, additional = schema.get("properties", {}), schema.get("additionalProperties", True)
        probabilities = {
            name: 0.6 if name in properties else 0.25 * (additional is not False)
            for name in [*PROPERTY_NAMES, "z", "ab"]
        }
        names = [
            name
            for name in probabilities
            if name in schema.get("required", ()) or rng.random() < probabilities[name]
        ]
        return {
            name: generate_value(rng, properties.get(name, additional), root, depth - 1) for name in names
        }
    python_type = {"null": type(None), "boolean": bool, "string": str}.get(json_type)
    if python_type is None:
        return rng.choice(
            [*range(-1, 6), 1000, -1000, *([0.25, 0.5, 1.5, 2.5, 3.25, 3.5, -0.5] * (json_type == "number"))]
        )
    return rng.choice([scalar for scalar in SCALARS if type(scalar) is python_type])
