-- Simulated orders.
DROP TABLE IF EXISTS orders;
CREATE TABLE orders (day TEXT, region TEXT, status TEXT, amount REAL);
INSERT INTO orders VALUES
    ('2026-07-30', 'east', 'paid', 410.00),
    ('2026-08-03', 'east', 'paid', 1200.50),
    ('2026-08-11', 'east', 'refunded', 800.00),
    ('2026-08-27', 'east', 'paid', 349.75),
    ('2026-08-09', 'west', 'paid', 640.10),
    ('2026-08-21', 'west', 'paid', 215.20),
    ('2026-09-02', 'east', 'paid', 99.90);
