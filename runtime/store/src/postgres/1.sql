-- Each operation is one call of one function. A node that is paused or cut off in the middle of
-- one therefore holds no lock that another node would wait for.

CREATE TABLE freeexile.accounts (account bytea PRIMARY KEY, player bigint NOT NULL UNIQUE);
CREATE TABLE freeexile.last_player (player bigint NOT NULL);
INSERT INTO freeexile.last_player VALUES (0);

-- Names are bytes, since a plugin's may hold a NUL.
CREATE TABLE freeexile.rows (owner bytea, name bytea, value bytea NOT NULL, PRIMARY KEY (owner, name))
    WITH (fillfactor = 70);

-- `node` holds the owner for as long as its own row below has not expired.
CREATE TABLE freeexile.owners (owner bytea PRIMARY KEY, epoch bigint NOT NULL, node bigint)
    WITH (fillfactor = 70);

-- One run of one server. One that runs alone never expires.
CREATE TABLE freeexile.nodes (
    node bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    expires timestamptz NOT NULL,
    draining boolean NOT NULL DEFAULT false,
    status text NOT NULL DEFAULT ''
);

-- What has been done lately, so that a retry, or a first try that comes late, does nothing.
CREATE TABLE freeexile.done (node bigint, token bigint, result boolean NOT NULL DEFAULT true, PRIMARY KEY (node, token));
CREATE TABLE freeexile.floors (node bigint PRIMARY KEY, token bigint NOT NULL);

-- With a `name` it is a row of its one owner, and otherwise a notice.
CREATE TABLE freeexile.inbox (
    id bigint GENERATED ALWAYS AS IDENTITY,
    node bigint,
    sender bigint NOT NULL,
    owners bytea[] NOT NULL,
    epoch bigint,
    name bytea,
    value bytea NOT NULL,
    PRIMARY KEY (node, id)
);

CREATE FUNCTION freeexile.is_live(which bigint) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM freeexile.nodes WHERE node = which AND expires > clock_timestamp())
$$;

CREATE FUNCTION freeexile.need_lease(me bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT freeexile.is_live(me) THEN RAISE 'the lease has run out' USING ERRCODE = 'FE001'; END IF;
END $$;

-- Says whether this is the operation's first arrival. No token up to `floor` will be tried again.
CREATE FUNCTION freeexile.is_new(me bigint, this bigint, floor bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO freeexile.done (node, token) VALUES (me, this) ON CONFLICT DO NOTHING;
    IF NOT FOUND OR EXISTS (SELECT FROM freeexile.floors WHERE node = me AND token >= this) THEN RETURN false; END IF;
    IF this % 256 = 0 THEN
        INSERT INTO freeexile.floors VALUES (me, floor) ON CONFLICT (node) DO UPDATE SET token = greatest(floors.token, floor);
        DELETE FROM freeexile.done WHERE node = me AND token <= floor;
    END IF;
    RETURN true;
END $$;

-- A server that runs alone holds the advisory lock 4001 for as long as it is connected.
CREATE FUNCTION freeexile.join(lease double precision) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE me bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(4000);
    IF NOT (CASE WHEN lease IS NULL THEN pg_try_advisory_lock(4001) ELSE pg_try_advisory_xact_lock(4001) END) THEN RETURN NULL; END IF;
    DELETE FROM freeexile.nodes WHERE expires = 'infinity' OR expires <= clock_timestamp();
    IF lease IS NULL AND EXISTS (SELECT FROM freeexile.nodes) THEN RETURN NULL; END IF;
    DELETE FROM freeexile.done WHERE node NOT IN (SELECT node FROM freeexile.nodes);
    DELETE FROM freeexile.floors WHERE node NOT IN (SELECT node FROM freeexile.nodes);
    DELETE FROM freeexile.inbox WHERE node NOT IN (SELECT node FROM freeexile.nodes);
    INSERT INTO freeexile.nodes (expires)
        VALUES (coalesce(clock_timestamp() + lease * interval '1 s', 'infinity')) RETURNING node INTO me;
    RETURN me;
END $$;

CREATE FUNCTION freeexile.renew(me bigint, lease double precision, said text, leaving boolean)
RETURNS TABLE (id bigint, says text, leaves boolean) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE freeexile.nodes SET expires = clock_timestamp() + lease * interval '1 s', status = said, draining = draining OR leaving
        WHERE node = me AND expires > clock_timestamp();
    PERFORM freeexile.need_lease(me);
    RETURN QUERY SELECT node, status, draining FROM freeexile.nodes WHERE expires > clock_timestamp() ORDER BY node;
END $$;

CREATE FUNCTION freeexile.identify(names bytea[]) RETURNS SETOF bigint LANGUAGE plpgsql AS $$
DECLARE wanted bytea; id bigint;
BEGIN
    FOREACH wanted IN ARRAY names LOOP
        SELECT player INTO id FROM freeexile.accounts WHERE account = wanted;
        IF NOT FOUND THEN
            PERFORM FROM freeexile.last_player FOR UPDATE;
            SELECT player INTO id FROM freeexile.accounts WHERE account = wanted;
            IF NOT FOUND THEN
                UPDATE freeexile.last_player SET player = player + 1 RETURNING player INTO id;
                INSERT INTO freeexile.accounts VALUES (wanted, id);
            END IF;
        END IF;
        RETURN NEXT id;
    END LOOP;
END $$;

-- Locks owners, always in one order, and makes any that are not there yet.
CREATE FUNCTION freeexile.lock(names bytea[]) RETURNS void LANGUAGE sql AS $$
    INSERT INTO freeexile.owners (owner, epoch) SELECT DISTINCT unnest(names), 0 ORDER BY 1
        ON CONFLICT (owner) DO UPDATE SET epoch = 0 WHERE false
$$;

-- `how` is 'read' for a claim that holds nothing, 'hold' or 'adopt'. Gives either the holder, or
-- the new epoch and the rows.
CREATE FUNCTION freeexile.claim(me bigint, wanted bytea, how text, OUT holder bigint, OUT raised bigint, OUT names bytea[], OUT vals bytea[])
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM freeexile.lock(ARRAY[wanted]);
    PERFORM freeexile.need_lease(me);
    SELECT node INTO holder FROM freeexile.owners WHERE owner = wanted;
    -- The lock waits for a renewal that is under way, so a node is never both renewed and robbed.
    IF NOT freeexile.is_live(holder) THEN PERFORM FROM freeexile.nodes WHERE node = holder FOR SHARE; END IF;
    IF freeexile.is_live(holder) AND NOT (how = 'adopt' AND holder = me) THEN RETURN; END IF;
    holder := NULL;
    UPDATE freeexile.owners SET epoch = ((epoch >> 32) + 1) << 32, node = CASE WHEN how <> 'read' THEN me END
        WHERE owner = wanted RETURNING epoch INTO raised;
    SELECT coalesce(array_agg(name ORDER BY name), '{}'), coalesce(array_agg(value ORDER BY name), '{}') INTO names, vals
        FROM freeexile.rows WHERE owner = wanted;
END $$;

-- Gives the place of the first commit that may not be stored, if there is one.
CREATE FUNCTION freeexile.fence(me bigint, names bytea[], epochs bigint[], places integer[]) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    PERFORM freeexile.need_lease(me);
    RETURN (
        SELECT min(place) FROM (
            SELECT w.place, w.epoch, o.node, greatest(o.epoch, max(w.epoch) OVER (PARTITION BY w.owner ORDER BY w.n)) AS needed
            FROM unnest(names, epochs, places) WITH ORDINALITY AS w (owner, epoch, place, n) JOIN freeexile.owners o USING (owner)
            WHERE w.epoch IS NOT NULL
        ) checked WHERE epoch < needed OR (node <> me AND freeexile.is_live(node))
    );
END $$;

CREATE FUNCTION freeexile.commit(me bigint, this bigint, floor bigint, names bytea[], epochs bigint[], places integer[], keys bytea[], vals bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE refused integer; told bigint;
BEGIN
    IF NOT freeexile.is_new(me, this, floor) THEN RETURN; END IF;
    PERFORM freeexile.lock(names);
    refused := freeexile.fence(me, names, epochs, places);
    IF refused IS NOT NULL THEN RAISE '%', refused USING ERRCODE = 'FE002'; END IF;
    UPDATE freeexile.owners o SET epoch = w.epoch
        FROM (SELECT owner, max(epoch) AS epoch FROM unnest(names, epochs) AS w (owner, epoch) GROUP BY owner) w
        WHERE o.owner = w.owner AND o.epoch < w.epoch;
    WITH last AS (
        SELECT DISTINCT ON (owner, name) * FROM unnest(names, keys, vals) WITH ORDINALITY AS w (owner, name, value, n) ORDER BY owner, name, n DESC
    ), removed AS (
        DELETE FROM freeexile.rows r USING last WHERE last.value IS NULL AND r.owner = last.owner AND r.name = last.name
    )
    INSERT INTO freeexile.rows SELECT owner, name, value FROM last WHERE value IS NOT NULL
        ON CONFLICT (owner, name) DO UPDATE SET value = excluded.value;
    -- A node that holds a recipient has read its rows already, so it is told of the new one.
    FOR told IN
        INSERT INTO freeexile.inbox (node, sender, owners, epoch, name, value)
        SELECT o.node, me, ARRAY[o.owner], o.epoch, w.name, w.value
        FROM unnest(names, epochs, keys, vals) WITH ORDINALITY AS w (owner, epoch, name, value, n) JOIN freeexile.owners o USING (owner)
        WHERE w.epoch IS NULL AND w.value IS NOT NULL AND o.node <> me AND freeexile.is_live(o.node) ORDER BY w.n
        RETURNING node
    LOOP PERFORM pg_notify('freeexile_' || told, ''); END LOOP;
END $$;

CREATE FUNCTION freeexile.let_go(me bigint, names bytea[]) RETURNS void LANGUAGE sql AS $$
    DELETE FROM freeexile.owners o WHERE owner = ANY (names) AND node = me AND NOT EXISTS (SELECT FROM freeexile.rows r WHERE r.owner = o.owner);
    UPDATE freeexile.owners SET node = NULL WHERE owner = ANY (names) AND node = me;
$$;

CREATE FUNCTION freeexile.release(me bigint, this bigint, floor bigint, names bytea[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT freeexile.is_new(me, this, floor) THEN RETURN; END IF;
    PERFORM freeexile.lock(names);
    PERFORM freeexile.let_go(me, names);
END $$;

CREATE FUNCTION freeexile.send(me bigint, this bigint, floor bigint, target bigint, notice bytea, names bytea[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT freeexile.is_new(me, this, floor) THEN RETURN coalesce((SELECT result FROM freeexile.done WHERE node = me AND token = this), false); END IF;
    PERFORM freeexile.lock(names);
    PERFORM freeexile.need_lease(me);
    IF NOT freeexile.is_live(target)
        OR (cardinality(names) > 0 AND EXISTS (SELECT FROM freeexile.nodes WHERE node = target AND draining))
        OR EXISTS (SELECT FROM freeexile.owners WHERE owner = ANY (names) AND node IS DISTINCT FROM me)
    THEN
        PERFORM freeexile.let_go(me, names);
        UPDATE freeexile.done SET result = false WHERE node = me AND token = this;
        RETURN false;
    END IF;
    UPDATE freeexile.owners SET node = target WHERE owner = ANY (names);
    INSERT INTO freeexile.inbox (node, sender, owners, value) VALUES (target, me, names, notice);
    PERFORM pg_notify('freeexile_' || target, '');
    RETURN true;
END $$;
