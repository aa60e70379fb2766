# Invented documents with model-written questions and model-labelled answers, for choosing the
# default model and fitting the prior. No reported figure comes from them.
# A question maps to its accepted answers; [] means that the document does not say.
- name: gym.md
  text: |
    # Northgate Gym: members' guide

    ## Opening hours
    The gym opens at 6:00 on weekdays and at 8:00 at weekends. It closes at 22:00 every day. The pool is shut on Wednesday mornings for cleaning.

    ## Fees
    Standard membership costs £34 a month. Students pay £22 with a valid card. There is a one-off joining fee of £15. To cancel, give 30 days' notice in writing.

    ## Lockers
    Lockers take a padlock, which you can buy at reception. Anything left overnight is moved to the lost property room in the basement.
  questions:
    What time does the gym open on Saturday?: ["8:00"]
    How much do students pay?: ["22"]
    When is the pool closed?: [Wednesday]
    How much notice do I need to give to cancel?: [30 days]
    Where can I get a padlock?: [reception]
    Is there a joining fee?: ["yes", "15"]
    Who owns the gym?: []
    How long is the pool?: []
    How much does a padlock cost?: []
    When did the gym first open?: []
    How many members does the gym have?: []
    Is there a sauna?: []
- name: kettle.txt
  text: |
    Brava K2 electric kettle. The K2 holds 1.5 litres and draws 2,200 watts. Fill it to at least the MIN mark before switching it on. A full kettle boils in about four minutes, and it switches itself off afterwards. Descale it every two months with white vinegar. Never put the base in water. The filter behind the spout slides out for rinsing. The warranty lasts three years from the date of purchase and does not cover limescale damage.
  questions:
    What is the capacity of the kettle?: ["1.5"]
    How often should I descale it?: [two months]
    What should I use to remove limescale?: [vinegar]
    How long is the warranty?: [three years]
    Where is the filter?: [behind the spout]
    Does the warranty cover limescale damage?: ["no", does not cover]
    How much does the kettle weigh?: []
    What colour is the kettle?: []
    Where is the kettle made?: []
    How long is the power cord?: []
    How often should the filter be replaced?: []
- name: plans.md
  text: |
    # Cloudnest pricing

    | Plan | Price per month | Storage | Users |
    |---|---|---|---|
    | Solo | $6 | 100 GB | 1 |
    | Studio | $25 | 2 TB | 8 |
    | Agency | $90 | 10 TB | 40 |

    Every plan starts with a free trial of 21 days. Invoices are sent on the first day of the month. Data is stored in Dublin.
  questions:
    How much does the Studio plan cost?: ["25"]
    How much storage comes with the Solo plan?: ["100"]
    How many users can the Agency plan have?: ["40"]
    How long is the free trial?: ["21"]
    Where is my data kept?: [Dublin]
    Which plan has 2 TB of storage?: [Studio]
    How much does the Enterprise plan cost?: []
    Who founded Cloudnest?: []
    What is the support phone number?: []
    What is the largest file I can upload?: []
    What is the discount for yearly payment?: []
- name: minutes.txt
  text: |
    Allotment society, minutes of the meeting on 9 March 2024

    The treasurer reported a balance of 4,120 euros. Members voted to raise the yearly rent from 45 to 52 euros, starting in January. The broken gate on Quarry Lane will be repaired by Fenwick Metalworks. Bonfires are now banned between April and September. The waiting list has 17 names. The next meeting is on 8 June in the scout hut.
  questions:
    What is the new yearly rent?: ["52"]
    Who will fix the gate?: [Fenwick]
    How many people are on the waiting list?: ["17"]
    Where is the next meeting?: [scout hut]
    When is the next meeting?: [8 June, June 8]
    Are bonfires allowed in July?: ["no", banned]
    Who chaired the meeting?: []
    How much will the gate repair cost?: []
    How many plots are there?: []
    What time does the next meeting start?: []
    What is the treasurer's name?: []
- name: leave.md
  text: |
    # Leave policy

    Full-time staff get 27 days of paid holiday a year. Up to five unused days may be carried into the next year. Requests go to your line manager through the staff portal, at least two weeks ahead.

    If you are ill, phone the office before 9:30. A doctor's note is needed after seven days of absence. New parents get 18 weeks of leave on full pay.

    - The office is closed from 24 December to 1 January.
    - Unpaid leave needs the approval of a director.
  questions:
    How many days of holiday do full-time employees get?: ["27"]
    How many days can I carry over?: [five, "5"]
    Who approves unpaid leave?: [director]
    When do I need a doctor's note?: [seven days]
    How long is parental leave?: [18 weeks]
    How do I request holiday?: [portal, line manager]
    How many days of holiday do part-time staff get?: []
    How long is bereavement leave?: []
    What is the office phone number?: []
    Who wrote this policy?: []
    How much is sick pay?: []
- name: lighthouse.txt
  text: |
    The Skerrow lighthouse was built in 1871 after the wreck of the steamer Halcyon. It stands 38 metres tall and is made of granite shipped from Aberdeen. The lamp burned paraffin until 1954, when it was converted to electricity. The last keeper left in 1989. Its beam can be seen from 24 nautical miles away. Today the tower is looked after by the Coastal Heritage Trust, which runs tours from May to August.
  questions:
    When was the lighthouse built?: ["1871"]
    How tall is the lighthouse?: ["38"]
    What fuel did the lamp originally use?: [paraffin]
    Who maintains the tower now?: [Coastal Heritage Trust]
    Why was the lighthouse built?: [wreck]
    Where did the stone come from?: [Aberdeen]
    Who designed the lighthouse?: []
    How many steps does the tower have?: []
    How many people died on the Halcyon?: []
    What was the name of the last keeper?: []
    How much does a tour cost?: []
- name: stock.csv
  text: |
    item,price,aisle,supplier
    Claw hammer,$14.50,3,Ironside Tools
    Wood glue,$4.20,7,Bondwell
    Tape measure,$8.00,3,Ruler & Co
    Paint roller,$6.75,9,Brightcoat
  questions:
    How much is the wood glue?: ["4.20"]
    Which aisle is the paint roller in?: ["9"]
    Who supplies the claw hammer?: [Ironside]
    What is the price of the tape measure?: ["8.00", "$8"]
    Which item does Bondwell supply?: [glue]
    How much is a screwdriver?: []
    How long is the tape measure?: []
    How many hammers are in stock?: []
    Where is Brightcoat based?: []
    When does the shop close?: []
- name: hotel.json
  text: |
    {"name": "Larch House Hotel", "city": "Innsbruck", "rooms": 42, "check_in": "15:00", "check_out": "10:30",
     "pets_allowed": false, "breakfast": {"price": "18 euros", "served": "7:00 to 10:00"}, "languages": ["German", "English", "Italian"]}
  questions:
    What city is the hotel in?: [Innsbruck]
    How many rooms does the hotel have?: ["42"]
    What time is check-out?: ["10:30"]
    How much is breakfast?: ["18"]
    Are pets allowed?: ["no", "false", not allowed]
    How much is a double room?: []
    Who is the manager?: []
    What time is dinner served?: []
    How far is the airport?: []
    Does the hotel have a pool?: []
- name: leaflet.txt
  text: |
    Veltrazine 20 mg tablets (an invented medicine)

    Veltrazine is used to treat seasonal allergies. Adults take one tablet each evening with water. Do not take more than 40 mg in 24 hours. It is not suitable for children under 12. The most common side effect is a dry mouth. Avoid grapefruit juice while taking it. Store the tablets below 25 °C.
  questions:
    What is Veltrazine for?: [allergies]
    What is the maximum daily dose?: [40 mg]
    What is the most common side effect?: [dry mouth]
    What drink should I avoid?: [grapefruit]
    At what temperature should the tablets be stored?: ["25"]
    Can a 10-year-old take it?: ["no", not suitable]
    Who makes Veltrazine?: []
    How many tablets are in a pack?: []
    What is the dose for dogs?: []
    How long does it take to work?: []
    Is it safe during pregnancy?: []
- name: bus.txt
  text: |
    Route 14 timetable

    Buses run from Market Square to the airport every 20 minutes. The first bus leaves at 05:10 and the last at 23:30. The trip takes 35 minutes. On Sundays buses run once an hour.
    A single ticket costs $3.50 and a day pass costs $9. Children under six ride free. Pay the driver by card; cash is not accepted. Folding bicycles are welcome.
  questions:
    When does the last bus leave?: ["23:30"]
    How long does it take to get to the airport?: [35 minutes]
    How much is a day pass?: ["9"]
    Who travels for free?: [under six]
    How often do buses run on Sunday?: [once an hour, every hour, hourly]
    Can I pay with cash?: ["no", not accepted]
    Who is the driver?: []
    How many seats does the bus have?: []
    How much is a monthly pass?: []
    Which company operates the route?: []
    How many stops are there?: []
- name: release.md
  text: |
    # Tessel 4.2 release notes

    Tessel 4.2 was released on 3 October 2023. It needs Python 3.10 or later.

    ## Changes
    - The default port is now 8450, not 8000.
    - Exports are written as Parquet.
    - The `--legacy` flag has been removed.
    - Start-up is 40% faster.

    ## Upgrading
    Run `tessel migrate` before starting the server. Settings are read from `tessel.toml`.
  questions:
    What is the default port?: ["8450"]
    Which Python version is required?: ["3.10"]
    What format are exports in?: [Parquet]
    Which flag was removed?: [legacy]
    What command should I run before starting the server?: [tessel migrate]
    When did version 4.2 come out?: [3 October 2023, "October 3, 2023"]
    When will version 4.3 be released?: []
    What licence does Tessel use?: []
    How much memory does the server need?: []
    Who maintains Tessel?: []
    What is the default password?: []
- name: soup.txt
  text: |
    Red lentil soup. Serves four. Fry one chopped onion in olive oil for five minutes. Add 250 g of red lentils, two teaspoons of cumin and a litre of vegetable stock. Simmer for 25 minutes, then blend until smooth. Finish with lemon juice. The soup keeps in the fridge for three days.
  questions:
    How many people does the recipe serve?: [four, "4"]
    How long should the soup simmer?: ["25"]
    Which spice goes in the soup?: [cumin]
    How much stock do I need?: [litre, liter]
    How long does it keep in the fridge?: [three days]
    How many calories are in a serving?: []
    How much salt should I add?: []
    What country is the recipe from?: []
    How long does it keep in the freezer?: []
    What wine goes with it?: []
