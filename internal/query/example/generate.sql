-- A synthetic fleet. Every value is a hash of a device's number, so the same size gives the same tables.
-- Values have long tails that pass the queries' bounds, and groups range from huge to too small to release.
CREATE MACRO uniform(seed, name) AS (hash(hash(hash(seed), name))::DOUBLE + 1) / 1.8446744074e19;
CREATE MACRO lognormal(seed, name, spread) AS
    exp(spread * sqrt(-2 * ln(uniform(seed, name))) * cos(2 * pi() * uniform(seed, name || ' angle')));
CREATE MACRO one_to(size, seed, name) AS 1 + floor(size * uniform(seed, name))::INTEGER;
-- The rank r has a probability in proportion to 1/((r + flat)(r + flat + 1)).
CREATE MACRO skewed(size, flat, seed, name) AS
    least(size, floor(1 / (1 / (flat + 1) - uniform(seed, name) * (1 / (flat + 1) - 1 / (size + flat + 1))) - flat))::INTEGER;
CREATE MACRO pick(items, flat, seed, name) AS items[greatest(1, skewed(len(items), flat, seed, name))];
-- What belonging to a group does to a value.
CREATE MACRO effect(member, name) AS 0.6 + 0.8 * uniform(member, name);

CREATE TABLE fleet AS SELECT
    range AS guid,
    pick([
        'US', 'CN', 'DE', 'BR', 'IN', 'GB', 'JP', 'RU', 'FR', 'KR', 'IT', 'CA', 'MX', 'ES', 'PL', 'TR', 'AU', 'NL',
        'ID', 'TW', 'VN', 'TH', 'AR', 'CO', 'SE', 'PH', 'UA', 'CZ', 'BE', 'CH', 'RO', 'CL', 'MY', 'AT', 'PT', 'HU',
        'PE', 'IL', 'DK', 'NO', 'FI', 'GR', 'ZA', 'EG', 'SA', 'SG', 'NZ', 'IE', 'PK', 'AE', 'SK', 'BG', 'RS', 'HR',
        'EC', 'MA', 'KZ', 'LT', 'SI', 'LV', 'EE', 'UY', 'CR', 'KE', 'NG', 'LK', 'IS', 'LU', 'MT', 'FJ'
    ], 2, guid, 'country') AS country,
    pick(['Casual', 'Office', 'Web', 'Gamer', 'Entertainment', 'Communication', 'Developer', 'Creator', 'Student',
        'File sharing', 'Kiosk'], 3, guid, 'persona') AS persona,
    pick([8, 16, 4, 32, 12, 6, 64, 24, 2, 20, 3, 48, 128, 40, 10, 96, 256], 0.3, guid, 'ram') AS ram_gb,
    skewed(30, 4, guid, 'cpu') AS cpu,
    uniform(guid, 'laptop') < 0.6 AS laptop
FROM range($devices);

-- Up to `most` rows for each device, each with a seed of its own.
CREATE MACRO events(most, name) AS TABLE
    SELECT *, guid * 64 + n AS seed, DATE '2026-01-01' + one_to(364, guid * 64 + n, 'day') AS day
    FROM (SELECT *, unnest(range(one_to(most, guid, name))) AS n FROM fleet);

COPY (SELECT guid, country, persona, ram_gb FROM fleet) TO '$folder/sysinfo.parquet';

COPY (SELECT guid, 'Family ' || chr(64 + cpu) AS codename, CASE WHEN cpu % 9 <> 0 THEN 4 + cpu % 11 END AS generation
    FROM (SELECT guid, 1 + (cpu - 1) % 26 AS cpu FROM fleet)) TO '$folder/cpu.parquet';

COPY (SELECT guid, day, ceil(2 * lognormal(seed, 'ons', 0.7))::INTEGER AS power_ons,
        round(110 * effect(country, 'battery') * effect(cpu, 'battery') * lognormal(guid, 'battery', 0.6) * lognormal(seed, 'minutes', 0.5), 1) AS minutes
    FROM events(8, 'battery') WHERE laptop) TO '$folder/battery.parquet';

COPY (SELECT guid, connection, resolution, 'Vendor ' || lpad(skewed(150, 0.5, screen, 'vendor')::VARCHAR, 3, '0') AS vendor,
        round(least(86400, 9000 * effect(connection || resolution, 'ac') * lognormal(seed, 'ac', 0.8))) AS ac_seconds,
        round(least(86400, laptop::INTEGER * 1500 * lognormal(seed, 'dc', 1))) AS dc_seconds
    FROM (SELECT *, guid * 64 + skewed(5, 0, seed, 'screen') AS screen,
            pick(['Internal', 'HDMI', 'DisplayPort', 'VGA', 'DVI', 'USB-C', 'Wireless'], 0.5, screen, 'connection') AS connection,
            pick(['1920x1080', '1366x768', '2560x1440', '3840x2160', '1600x900', '1920x1200', '1280x1024', '1440x900', '1680x1050',
                '3440x1440', '2560x1600', '1280x800', '2880x1800', '1024x768', '5120x1440', '7680x4320'], 0, screen, 'resolution') AS resolution
        FROM events(5, 'displays'))) TO '$folder/displays.parquet';

COPY (WITH systems AS (SELECT guid, DATE '2026-01-01' + one_to(700, guid, 'upgrade') AS upgrade, 1 + skewed(11, 2, guid, 'os') AS old FROM fleet)
    SELECT guid, CASE WHEN age < 5 THEN 'OS 11' ELSE 'OS 10' END AS os_name, 'Release ' || (20 - age) AS os_codename, first_day, last_day
    FROM (SELECT guid, old AS age, DATE '2025-01-01' AS first_day, upgrade - 1 AS last_day FROM systems
        UNION ALL SELECT guid, old - 1, upgrade, DATE '2028-01-01' FROM systems)) TO '$folder/os_history.parquet';

COPY (SELECT guid, DATE '2026-01-01' + one_to(364, guid * 4096 + n, 'blocked') AS day
    FROM (SELECT guid, unnest(range(least(4000, ceil(4 * lognormal(guid, 'blockers', 1.1)))::INTEGER)) AS n
        FROM fleet WHERE uniform(guid, 'blocks') < 0.3)) TO '$folder/sleep_blockers.parquet';

COPY (SELECT guid, ceil(5 * lognormal(seed, 'instances', 1))::INTEGER AS instances, round(2e6 * lognormal(seed, 'web', 1.2)) AS duration_ms,
        CASE WHEN uniform(guid, 'local') < 0.5 * uniform(country, 'local') THEN ['Edge', 'Firefox', 'Opera'][one_to(3, country, 'favourite')]
            ELSE pick(['Chrome', 'Edge', 'Firefox', 'Opera', 'Brave', 'Vivaldi'], 0, guid * 64 + skewed(4, 0, seed, 'slot'), 'browser') END AS browser
    FROM events(5, 'web')) TO '$folder/web_usage.parquet';

COPY (SELECT guid, day, round(a * scale) AS on_minutes, round(b * scale) AS off_minutes, round(c * scale) AS standby_minutes, round(d * scale) AS sleep_minutes
    FROM (SELECT *, 3 * effect(cpu, 'on') * lognormal(seed, 'on', 0.7) AS a, 3 * lognormal(guid, 'off', 1) AS b,
            effect(cpu, 'standby') * uniform(seed, 'standby') AS c, 2 * lognormal(guid, 'sleep', 1) AS d, 1400 / (a + b + c + d) AS scale
        FROM events(4, 'on and off'))) TO '$folder/on_off.parquet';

CREATE MACRO browsing(guid, persona, days, weight, name) AS
    round(days * weight * pow(effect(persona, name), 3) * -ln(uniform(guid, name)))::BIGINT;
COPY (SELECT guid, days,
        browsing(guid, persona, days, 62000, 'business') AS business, browsing(guid, persona, days, 29000, 'cloud_storage') AS cloud_storage,
        browsing(guid, persona, days, 52000, 'education') AS education, browsing(guid, persona, days, 40000, 'email') AS email,
        browsing(guid, persona, days, 162000, 'entertainment') AS entertainment, browsing(guid, persona, days, 138000, 'finance') AS finance,
        browsing(guid, persona, days, 128000, 'food') AS food, browsing(guid, persona, days, 75000, 'games') AS games,
        browsing(guid, persona, days, 61000, 'government') AS government, browsing(guid, persona, days, 50000, 'health') AS health,
        browsing(guid, persona, days, 170000, 'jobs') AS jobs, browsing(guid, persona, days, 191000, 'maps') AS maps,
        browsing(guid, persona, days, 66000, 'messaging') AS messaging, browsing(guid, persona, days, 25000, 'music') AS music,
        browsing(guid, persona, days, 85000, 'news') AS news, browsing(guid, persona, days, 38000, 'productivity') AS productivity,
        browsing(guid, persona, days, 157000, 'real_estate') AS real_estate, browsing(guid, persona, days, 151000, 'reference') AS reference,
        browsing(guid, persona, days, 50000, 'search') AS search, browsing(guid, persona, days, 146000, 'security') AS security,
        browsing(guid, persona, days, 34000, 'shopping') AS shopping, browsing(guid, persona, days, 85000, 'social') AS social,
        browsing(guid, persona, days, 55000, 'software') AS software, browsing(guid, persona, days, 41000, 'sports') AS sports,
        browsing(guid, persona, days, 150000, 'streaming') AS streaming, browsing(guid, persona, days, 28000, 'travel') AS travel,
        browsing(guid, persona, days, 144000, 'weather') AS weather, browsing(guid, persona, days, 32000, 'other') AS other
    FROM (SELECT *, least(365, ceil(40 * lognormal(guid, 'days', 0.9)))::INTEGER AS days FROM fleet WHERE uniform(guid, 'browses') < 0.5)
) TO '$folder/web_categories.parquet';

COPY (SELECT guid, round(9 * effect(country, 'watts') * lognormal(guid, 'watts', 0.7) * lognormal(seed, 'load', 0.4), 2) AS watts,
        one_to(5000, seed, 'samples') AS samples
    FROM events(4, 'power')) TO '$folder/package_power.parquet';

COPY (SELECT guid, CASE WHEN uniform(seed, 'idle') < 0.03 THEN 0
        ELSE round(least(100, 110 / pow(ram_gb, 0.35) * lognormal(seed, 'memory', 0.25)), 1) END AS percent_used
    FROM events(4, 'memory')) TO '$folder/memory.parquet';

COPY (SELECT guid, account, round(6 * effect(account, 'process') * lognormal(seed, 'process', 1.2), 2) AS power
    FROM (SELECT *, pick(['User', 'SYSTEM', 'LOCAL SERVICE', 'NETWORK SERVICE', 'Window manager', 'Font driver', 'Administrator',
            'Database', 'Web server', 'Virtual machine', 'Guest', 'Backup'], 0.5, seed, 'account') AS account
        FROM events(7, 'processes'))) TO '$folder/process_power.parquet';
