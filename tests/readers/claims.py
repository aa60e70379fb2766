"""Tables, and questions on them: each with a reply, the right value for it, and neighbouring values."""

CLAIMS = [
    (
        "Bike | Summer | < | Winter | <\n^ | Hour | Day | Hour | Day\nTandem | £9 | £30 | £7 | £25\nRacer | £6 | £22 | £4 | £18",
        [
            ("What is a racer for a day in winter?", "A racer costs {} a day in winter.", "£18", "£22", "£4", "£25"),
            ("How much is a tandem per hour in summer?", "In summer, a tandem is {} per hour.", "£9", "£7", "£30"),
        ],
    ),
    (
        "Plan | Monthly price (USD) | Annual price (USD) | Seats | Projects\nSolo | 9.00 | 90.00 | 1 | 3\nTeam | 49.00 | 490.00 | 10 | 25",
        [
            ("How much is the Team plan?", "The Team plan costs {} a month.", "$49", "$490", "$9", "€49"),
            ("How much is Solo for a year?", "The Solo plan costs {} per year.", "$90", "$9"),
            ("How many seats does Team have?", "The Team plan includes {} seats.", "10", "25"),
        ],
    ),
    (
        "Ticket | Single | Return\nAdult | 7,50 € | 12,00 €\nChild | 3,20 € | 5,40 €",
        [
            ("How much is an adult single?", "An adult single costs {}.", "€7.50", "€12", "€50", "€3.20"),
            ("How much is a child return?", "A child return costs {}.", "5,40 €", "3,20 €"),
            ("How much is a child return?", "{}", "€5.40", "€3.20"),
            ("How much is a one-way ticket for a child?", "A one-way ticket for a child is {}.", "€3.20", "€5.40"),
        ],
    ),
    (
        "Site | Room | Members | Guests\nNorth | Studio | £20 | £28\n^ | Hall | £45 | £60\nSouth | Studio | £18 | £24\n^ | Hall | £40 | £55",
        [
            ("What do guests pay for the South hall?", "Guests pay {} for the hall at the South site.", "£55", "£40", "£60", "£24"),
            ("What does the North studio cost members?", "The North studio costs members {}.", "£20", "£28", "£18"),
        ],
    ),
    (
        "Postage (all prices in GBP) | < | <\nZone | Letter | Parcel\nUK | 1.35 | 4.20\nEurope | 2.80 | 9.75",
        [("How much is a parcel to Europe?", "A parcel to Europe costs {}.", "£9.75", "£2.80", "£4.20")],
    ),
    (
        "Room | Floor | Capacity | Price | Deposit\nOak | 3 | 12 | $80 | $20\nElm | 1 | 30 | $150 | $50",
        [
            ("How many does Oak hold?", "The Oak room on the third floor holds {} people.", "12", "30"),
            ("What does Elm cost?", "The Elm room costs {}.", "$150", "$50", "$80"),
            ("What does Elm cost?", "The Elm room costs {}, plus a deposit.", "$150", "$50"),
            ("What does Oak cost?", "The Oak room costs {}.", "$80 with a $20 deposit", "$20 with a $80 deposit"),
        ],
    ),
    (
        "Service | Standard | Express\nDelivery time | 5 days | 2 days\nFee | Free | £6\nTracking | No | Yes",
        [
            ("How long does express delivery take?", "Express delivery takes {}.", "2 days", "5 days"),
            ("Which delivery is free?", "{} delivery is free.", "Standard", "Express"),
            ("What does standard delivery cost?", "Standard delivery is {}.", "free", "£6"),
        ],
    ),
    (
        "Zone | Up to 1 kg | Up to 5 kg\nHome | £3 | £8\nAbroad | £9 | £20",
        [("What is a 5 kg parcel abroad?", "A parcel of up to 5 kg costs {} to send abroad.", "£20", "£9", "£8")],
    ),
    (
        "Branch | Opens | Closes | Manager | Deputy\nLeeds | 08:30 | 17:00 | Ana Roy | Tom Hale\nYork | 09:00 | 18:00 | Bo Lind | Cy Moss",
        [
            ("When does York close?", "The York branch closes at {}.", "6 pm", "9 am", "5 pm"),
            ("Who manages Leeds?", "The manager of the Leeds branch is {}.", "Ana Roy", "Tom Hale", "Bo Lind"),
        ],
    ),
]
