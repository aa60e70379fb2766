# Invented documents with model-written questions and model-labelled answers, for reporting only.
# Nothing is fitted or tuned on them. [] means that the document does not say.
- name: library.txt
  text: |
    Eastwick Library is on Chapel Road, next to the post office. Members may borrow up to eight books for three weeks. Late returns are charged 20p a day. Printing costs 10p a page. The children's story hour is on Thursdays at 10:30. The library is closed on Sundays. The local history collection, on the second floor, holds maps dating from 1740.
  questions:
    What street is the library on?: [Chapel Road]
    How many books can I take out?: [eight, "8"]
    What is the fine for a late book?: [20p]
    When is story hour?: [Thursdays, "10:30"]
    On which floor is the local history collection?: [second]
    Who is the head librarian?: []
    How many computers are there?: []
    What time does the library close on Friday?: []
    How much does it cost to replace a lost card?: []
    When was the library built?: []
- name: returns.md
  text: |
    # Returns at Pinecone Outfitters

    You can return unworn items within 45 days of delivery. Start a return from the Orders page and print the prepaid label.

    ## Refunds
    Refunds reach your account five working days after the parcel arrives at our warehouse in Derby. Gift cards and underwear cannot be returned.

    ## Exchanges
    Exchanges for another size are free. For anything else, email help@pinecone.example.
  questions:
    How long do I have to return something?: [45 days]
    Where is the warehouse?: [Derby]
    How soon will I get my refund?: [five working days]
    Which items are excluded from returns?: [gift cards]
    Do I pay to exchange for a different size?: ["no", free]
    Which courier collects the parcel?: []
    How much is express delivery?: []
    What is the phone number for customer service?: []
    Who founded Pinecone Outfitters?: []
    Do you ship to Canada?: []
- name: observatory.html
  text: |
    <html><head><title>Visit</title><style>p {margin: 0}</style></head><body>
    <h1>Mount Teller Observatory</h1>
    <p>The observatory sits at an altitude of 2,140 metres. Its main telescope has a mirror 3.6 metres wide,
    which was cast in Mainz. It discovered its first comet in 1998.</p>
    <h2>Visiting</h2>
    <ul><li>Night tours run on Fridays and last 90 minutes.</li><li>Tickets cost $28 for adults.</li>
    <li>Bring a warm coat, as the dome is not heated.</li></ul></body></html>
  questions:
    How high up is the observatory?: ["2,140"]
    Where was the mirror made?: [Mainz]
    In what year was its first comet found?: ["1998"]
    How long is a night tour?: [90 minutes]
    Why should I bring a coat?: [not heated]
    Who is the director of the observatory?: []
    How much does the mirror weigh?: []
    How much is a child's ticket?: []
    What was the comet named?: []
    How many visitors come each year?: []
- name: courses.csv
  text: |
    course;day;room;fee
    Pottery;Monday;B12;€120
    Spanish;Tuesday;A3;€95
    Bookkeeping;Thursday;C7;€150
    Life drawing;Saturday;B4;€80
  questions:
    Which day is Spanish taught?: [Tuesday]
    What is the fee for Bookkeeping?: ["150"]
    What room is Pottery in?: [B12]
    Which course is on Saturday?: [Life drawing]
    How much does Life drawing cost?: ["80"]
    Who teaches Pottery?: []
    What time does Spanish start?: []
    What is the fee for Photography?: []
    How many weeks does Bookkeeping last?: []
    How many students are in a class?: []
- name: outage.md
  text: |
    # Incident report: checkout outage

    On 12 February the checkout service was down for 47 minutes. The cause was an expired TLS certificate on the payment gateway. The alert fired at 14:02, and the platform team restored service by issuing a new certificate. About 3,100 orders failed. No customer data was exposed.

    From now on, certificates will be renewed automatically 30 days before they expire.
  questions:
    How long did the outage last?: [47 minutes]
    What caused the outage?: [expired TLS certificate, expired certificate]
    Which team fixed it?: [platform]
    How many orders failed?: ["3,100"]
    Was any customer data exposed?: ["no"]
    How much revenue was lost?: []
    Who was the engineer on call?: []
    Which company issued the certificate?: []
    How many customers complained?: []
    When was the previous outage?: []
- name: drone.json
  text: |
    {"model": "Skylark 3", "maker": "Aerlon", "weight": "249 g", "flight_time": "31 minutes",
     "range": "6 km", "camera": {"resolution": "48 megapixels", "zoom": "3x"}, "waterproof": false}
  questions:
    Who makes the Skylark 3?: [Aerlon]
    How much does the drone weigh?: [249 g]
    How long can it fly?: [31 minutes]
    What is the camera's resolution?: [48 megapixels]
    What is its range?: [6 km]
    What is the price?: []
    What is the top speed?: []
    How long does the battery take to charge?: []
    What colour is it?: []
    When was it released?: []
- name: vet.txt
  text: |
    After your cat's operation

    Keep your cat indoors for ten days. Offer a small, light meal such as boiled chicken on the first evening. Give the pain relief syrup once a day with food. Check the wound twice a day for swelling. The cone must stay on until the stitches come out, which happens at the check-up on day 12. If your cat has not eaten after 24 hours, ring the surgery on 0117 496 0555.
  questions:
    How long must my cat stay inside?: [ten days]
    What should I feed her on the first evening?: [chicken, light meal]
    How often do I give the pain relief?: [once a day]
    When are the stitches removed?: [day 12]
    What number do I call if she won't eat?: [0117 496 0555]
    How much did the operation cost?: []
    What is the name of the vet?: []
    How many millilitres of syrup should I give?: []
    How many stitches does she have?: []
    What is the surgery's address?: []
- name: festival.txt
  text: |
    The Saltmarsh Folk Festival began in 1987 as a one-day fair in a barn. It now takes place over the last weekend of July at Heron Farm, and draws around 9,000 people. This year's headline act is the Copper Larks. A weekend ticket is £85, and camping is included. Glass bottles are not allowed on the site. A free shuttle bus runs from Wexcombe station. Profits go to the county's lifeboat fund.
  questions:
    When did the festival start?: ["1987"]
    Where is the festival held?: [Heron Farm]
    Who is headlining?: [Copper Larks]
    What does a weekend ticket cost?: ["85"]
    Can I bring glass bottles?: ["no", not allowed]
    Who started the festival?: []
    How many stages are there?: []
    How much is parking?: []
    Who headlined last year?: []
    Are dogs allowed?: []
- name: lease.txt
  text: |
    The tenancy of Flat 6, Orchard Court starts on 1 September 2025 and runs for 18 months. Rent is $1,450 a month, due on the third day of each month. The deposit of $2,000 is held by Safehold Deposits. The tenant pays for electricity and internet, and the landlord pays for water. Either party may end the tenancy with two months' written notice. Smoking is not permitted.
  questions:
    How much is the rent?: ["1,450"]
    How long is the tenancy?: [18 months]
    Who holds the deposit?: [Safehold]
    Who pays for water?: [landlord]
    How much notice is needed to leave?: [two months]
    What is the landlord's name?: []
    How many bedrooms does the flat have?: []
    What is the penalty for late rent?: []
    Who pays for gas?: []
    Which floor is the flat on?: []
- name: frog.txt
  text: |
    The amber reed frog lives in the marshes of the Lower Senna valley. Adults grow to 4 cm and feed mainly on mosquitoes. Females lay about 200 eggs in April, and the tadpoles hatch after nine days. Its chief predator is the grey heron. Numbers have fallen by 60% since 1990 because wetlands were drained for farming. The species has been protected by law since 2011.
  questions:
    Where does the frog live?: [marshes, Lower Senna]
    What does it eat?: [mosquitoes]
    How many eggs does a female lay?: ["200"]
    What hunts the frog?: [heron]
    Why has the population declined?: [drained]
    How long does the frog live?: []
    Who discovered the species?: []
    What is its scientific name?: []
    How many frogs are left?: []
    How much does an adult weigh?: []
