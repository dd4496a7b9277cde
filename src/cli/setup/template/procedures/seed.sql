-- Sample data, loaded on first use. Delete .tramline/shop.db to start afresh.
-- `tramline chat` writes from +15555550100.

create table orders (
  id text primary key, phone text not null, item text not null, total real not null,
  status text not null, arrives_on text not null
);

insert into orders values
  ('A-1', '+15555550100', 'Desk lamp', 34.50, 'placed', date('now', '+5 days')),
  ('A-2', '+15555550100', 'Wool blanket', 89.00, 'shipped', date('now', '+2 days'));
